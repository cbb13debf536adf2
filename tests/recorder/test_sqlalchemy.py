"""A real PostgreSQL, through recorded sessions."""

import asyncio
import pickle
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from decimal import Decimal

import pytest
import sqlalchemy as sa
from sqlalchemy import orm
from sqlalchemy.dialects import postgresql
from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine

import auditor
from auditor.recorder import DivergentReadError, Recorder
from auditor.recorder.sqlalchemy import branch_of, record_sessions
from tests.support.recording import CLEAN, audited, broken, did, lines


class Base(orm.DeclarativeBase):
    pass


class Account(Base):
    __tablename__ = "accounts"
    id = sa.Column(sa.Integer, primary_key=True)
    owner = sa.Column(sa.String)
    balance = sa.Column(sa.Numeric(10, 2), server_default="0")
    due = sa.Column(sa.DateTime(timezone=True))
    changed = sa.Column(sa.DateTime, server_default=sa.func.now(), onupdate=sa.func.now())
    notes = orm.relationship("Note", cascade="all, delete-orphan")


class Note(Base):
    __tablename__ = "notes"
    id = sa.Column(sa.Integer, primary_key=True)
    account = sa.Column(sa.ForeignKey("accounts.id"))


class Seat(Base):
    __tablename__ = "seats"
    id = sa.Column(sa.Integer, primary_key=True)
    taken = sa.Column(sa.Integer)
    version = sa.Column(sa.Integer, nullable=False)
    __mapper_args__ = {"version_id_col": version}


@pytest.fixture
def engine(postgres_url):
    url = sa.make_url(postgres_url).set(drivername="postgresql+psycopg")
    engine = sa.create_engine(url, connect_args={"options": "-c deadlock_timeout=20ms"})
    Base.metadata.create_all(engine)
    with orm.Session(engine) as session, session.begin():
        session.add_all([*(Account(id=n, balance=100) for n in range(1, 5)), Seat(id=1, taken=0)])
    yield engine
    engine.dispose()


@pytest.fixture
def sessions(recorder, engine):
    return record_sessions(recorder, orm.sessionmaker(engine))


def balance(engine, id=1):
    with orm.Session(engine) as session:
        return session.get(Account, id).balance


def at_once(work, count=2):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(work, range(count)))


def test_a_race_at_read_committed_loses_an_update(logs, engine, sessions):
    barrier = threading.Barrier(2)

    def deposit(_):
        with sessions.begin() as session:
            account = session.get(Account, 1)
            barrier.wait()
            account.balance += 10

    at_once(deposit)
    assert balance(engine) == 110
    assert ("lost-update", "transaction", "accounts/1") in audited(logs)[1]
    assert "lost-update" in broken(logs)


def by_object(session):
    session.get(Account, 1, with_for_update=True).balance += Decimal("1.005")


def by_refresh(session):
    account = session.get(Account, 1)
    session.refresh(account, with_for_update=True)
    account.balance += Decimal("1.01")


def by_statements(session):
    before = session.scalar(sa.select(Account.balance).where(Account.id == 1).with_for_update())
    session.execute(sa.update(Account).where(Account.id == 1).values(balance=before + Decimal("1.01")))


def by_increment(session):
    session.execute(
        sa.update(Account).where(Account.id == 1).values(balance=Account.balance + Decimal("1.01"))
    )


@pytest.mark.parametrize("deposit", [by_object, by_refresh, by_statements, by_increment])
def test_each_repair_at_read_committed_is_clean(logs, engine, sessions, deposit):
    def client(_):
        for _ in range(10):
            with sessions.begin() as session:
                deposit(session)

    at_once(client, 4)
    with sessions.begin() as session:
        by_object(session)
    assert balance(engine) == 100 + 41 * Decimal("1.01")
    assert audited(logs) == CLEAN


def test_statements_lose_an_update_too(logs, sessions):
    with sessions() as one, sessions() as other:
        before = [each.scalar(sa.select(Account.balance).filter_by(id=1)) for each in (one, other)]
        for session, amount in zip((one, other), before, strict=True):
            session.execute(sa.update(Account).filter_by(id=1).values(balance=amount + 10))
            session.commit()
    assert "lost-update" in broken(logs)


def test_serializable_with_retries_is_clean(logs, recorder, engine):
    sessions = record_sessions(
        recorder, orm.sessionmaker(engine.execution_options(isolation_level="SERIALIZABLE"))
    )
    barrier = threading.Barrier(4)

    def client(seed):
        rng, retries = random.Random(seed), 0
        for _ in range(10):
            source, target = rng.sample(range(1, 5), 2)
            barrier.wait()
            while True:
                try:
                    with sessions.begin() as session:
                        assert session.scalar(sa.select(sa.func.sum(Account.balance))) == 400
                        accounts = {each.id: each for each in session.scalars(sa.select(Account))}
                        if rng.random() < 0.8:
                            accounts[source].balance -= 1
                            accounts[target].balance += 1
                    break
                except sa.exc.OperationalError:
                    retries += 1
        return retries

    assert sum(at_once(client, 4)) == len(did(logs, "rollback")) > 0
    assert audited(logs) == CLEAN


@pytest.mark.parametrize("level", ["READ COMMITTED", "REPEATABLE READ"])
@pytest.mark.parametrize(
    ("owners", "rules"), [(("ann", "ann"), {"non-serializable"}), (("ann", "bo"), set())]
)
def test_two_that_search_and_create_conflict_only_over_one_record(
    logs, recorder, engine, level, owners, rules
):
    sessions = record_sessions(recorder, orm.sessionmaker(engine.execution_options(isolation_level=level)))
    with sessions() as one, sessions() as other:
        for session, owner in zip((one, other), owners, strict=True):
            assert not session.scalars(sa.select(Account).where(Account.owner == owner)).first()
        for id, (session, owner) in enumerate(zip((one, other), owners, strict=True), 10):
            session.add(Account(id=id, owner=owner))
            session.commit()
    assert (broken(logs) == rules) if rules else (audited(logs) == CLEAN)


def test_write_skew_over_a_count(logs, engine, sessions):
    with sessions() as one, sessions() as other:
        for session in (one, other):
            assert session.query(Account).filter_by(owner=None).count() == 4
        for id, session in enumerate((one, other), 1):
            session.get(Account, id).owner = "away"
            session.commit()
    assert broken(logs) == {"non-serializable"}


def test_a_version_column_gives_the_versions_and_stops_the_race(logs, sessions):
    with sessions() as one, sessions() as other:
        seats = [session.get(Seat, 1) for session in (one, other)]
        seats[0].taken += 1
        one.commit()
        seats[1].taken += 1
        with pytest.raises(orm.exc.StaleDataError):
            other.commit()
        other.rollback()
        seats[1].taken += 1
        other.commit()
    assert [event["version"] for event in lines(logs) if event["op"] == "write"] == [2, 3]
    assert audited(logs) == CLEAN


def test_a_row_that_is_deleted_and_made_again_starts_its_versions_again(logs, sessions):
    for _ in range(3):
        with sessions.begin() as session:
            session.get(Seat, 1).taken += 1
        with sessions.begin() as session:
            session.delete(session.get(Seat, 1))
        with sessions.begin() as session:
            assert session.get(Seat, 1) is None
            session.add(Seat(id=1, taken=0))
    assert sum(event.get("absent", False) for event in lines(logs)) == len(did(logs, "delete")) == 3
    assert audited(logs) == CLEAN


def test_an_object_that_outlives_its_transaction_loses_an_update(logs, recorder, engine):
    sessions = record_sessions(recorder, orm.sessionmaker(engine, expire_on_commit=False))
    with sessions() as session:
        kept = pickle.dumps(session.get(Account, 1))
    with sessions.begin() as session:
        session.get(Account, 1).balance += 5
    with sessions.begin() as session:
        session.add(account := pickle.loads(kept))
        account.balance += 10
    assert "lost-update" in broken(logs)


def test_what_went_through_the_database_has_the_digest_that_was_written(logs, sessions):
    with sessions.begin() as session:
        session.add(Account(id=9, due=datetime(2030, 1, 1, tzinfo=UTC)))
    with sessions.begin() as session:
        session.get(Account, 9).balance = 10.5
    with sessions.begin() as session:
        session.get(Account, 9)
    first, read, second, again = (event["value"] for event in lines(logs) if event.get("key") == "accounts/9")
    assert first == read != second == again


def test_savepoints_orphans_and_joined_loads(logs, sessions):
    with sessions.begin() as session:
        account = session.get(Account, 1)
        account.notes += [Note(id=1), Note(id=2)]
        with session.begin_nested():
            session.get(Account, 2).balance = 1
        with pytest.raises(sa.exc.IntegrityError), session.begin_nested():
            session.get(Account, 3).balance = 1
            session.flush()
            session.add(Note(id=3, account=99))
    with sessions.begin() as session:
        query = sa.select(Account).filter_by(id=1).options(orm.joinedload(Account.notes))
        account = session.scalars(query).unique().one()
        account.notes.clear()
    assert sorted(key for _, key in did(logs, "write") if "?" not in key) == [
        "accounts/2",
        "notes/1",
        "notes/2",
    ]
    assert sorted(key for _, key in did(logs, "delete")) == ["notes/1", "notes/2"]
    assert audited(logs) == CLEAN


@pytest.mark.parametrize("statement", [sa.text("UPDATE accounts SET balance = 0"), sa.delete(Account)])
def test_a_change_that_cannot_be_followed_is_never_clean(logs, sessions, statement):
    with sessions.begin() as session:
        session.get(Seat, 1).taken = 1
        session.execute(sa.text("SELECT 1 FROM seats FOR UPDATE"))
        session.execute(sa.insert(Account), [{"id": 7}, {"id": 8}])
    assert audited(logs) == CLEAN
    with sessions.begin() as session:
        session.execute(statement)
    assert auditor.audit(logs).verdict == "inconclusive"


def test_the_database_gets_the_same_statements(recorder, engine):
    def statements(sessions, id):
        sent = []
        sa.event.listen(engine, "before_cursor_execute", note := lambda *arguments: sent.append(arguments[2]))
        with sessions.begin() as session:
            account = session.get(Account, id)
            account.notes.append(Note())
            account.balance += 1
            assert len(list(session.scalars(sa.select(Account).execution_options(yield_per=2)))) == 4
            session.execute(sa.update(Account).filter_by(id=id).values(owner="x").returning(Account.id)).one()
        sa.event.remove(engine, "before_cursor_execute", note)
        return sent

    assert statements(record_sessions(recorder, orm.sessionmaker(engine)), 1) == statements(
        orm.sessionmaker(engine), 2
    )


def test_transactions_belong_to_the_request_and_can_be_guarded(logs, sessions):
    with Recorder(logs, run="request").branch("handler") as handler, sessions() as session:
        account = session.get(Account, 1)
        assert branch_of(session).parent is handler
        branch_of(session).check_merge()
        with Recorder(logs, run="other").branch("handler"), sessions.begin() as other:
            other.get(Account, 1).balance += 1
        account.balance += 1
        with pytest.raises(DivergentReadError, match="accounts/1"):
            branch_of(session).check_merge()
    assert {event["run"] for event in lines(logs)} == {"request", "other"}
    assert "postgres@" not in str(lines(logs))


def test_async_sessions(logs, recorder, engine):
    async def race():
        async_engine, barrier = create_async_engine(engine.url), asyncio.Barrier(2)
        sessions = record_sessions(recorder, async_sessionmaker(async_engine))

        async def deposit(request):
            with recorder.for_run(request).branch("deposit"):
                async with sessions.begin() as session:
                    account = await session.get(Account, 1)
                    await barrier.wait()
                    account.balance += 10

        await asyncio.gather(deposit("one"), deposit("other"))
        async with async_sessionmaker(async_engine).begin() as unrecorded:
            await unrecorded.get(Account, 2)
        await async_engine.dispose()

    asyncio.run(race())
    assert {(event["run"], event["key"]) for event in lines(logs) if "?" not in event.get("key", "?")} == {
        ("one", "accounts/1"),
        ("other", "accounts/1"),
    }
    assert "lost-update" in broken(logs)


ACCOUNTS = Account.__table__
BY_ID = ACCOUNTS.c.id == 1


def core_deposit(on):
    before = on.scalar(sa.select(ACCOUNTS.c.balance).where(BY_ID))
    yield
    on.execute(ACCOUNTS.update().where(BY_ID).values(balance=before + 10))


def text_deposit(on):
    before = on.scalar(sa.text('SELECT a.balance\nFROM "accounts" a WHERE a.id = :id -- or 2'), {"id": 1})
    yield
    on.execute(sa.text("UPDATE accounts SET balance = :b WHERE id = 1;").bindparams(b=before + 10))


def driver_deposit(on):
    on = on.connection() if isinstance(on, orm.Session) else on
    before = on.exec_driver_sql("select balance from accounts where id = %s", (1,)).scalar()
    yield
    on.exec_driver_sql("update accounts set balance = %(b)s where id = %(id)s", {"b": before + 10, "id": 1})


def deposit_after(query):
    def deposit(on):
        before = on.scalar(query)
        yield
        on.execute(sa.update(Account).filter_by(id=1).values(balance=before + 10))

    return deposit


@pytest.mark.parametrize("racing", [True, False])
@pytest.mark.parametrize("way", ["session", "its connection", "connection"])
@pytest.mark.parametrize(
    ("deposit", "verdict"),
    [
        (core_deposit, "violations"),
        (text_deposit, "violations"),
        (driver_deposit, "violations"),
        (deposit_after(sa.text("SELECT max(balance) FROM accounts")), "violations"),
        (deposit_after(sa.text("SELECT balance FROM accounts WHERE id = 1 OR id = 9")), "inconclusive"),
        (
            deposit_after(sa.text("WITH a AS (SELECT * FROM accounts) SELECT max(balance) FROM a")),
            "inconclusive",
        ),
        (
            deposit_after(sa.select(sa.func.max(Seat.taken + Account.balance)).join(Account, BY_ID)),
            "inconclusive",
        ),
    ],
)
def test_deposits_that_load_no_object(logs, engine, sessions, deposit, verdict, way, racing):
    start = engine.connect if way == "connection" else sessions
    with start() as one, start() as other:
        steps = [deposit(each.connection() if way == "its connection" else each) for each in (one, other)]
        for each in steps if racing else ():
            next(each)
        for each, rest in zip((one, other), steps, strict=True):
            list(rest)
            each.commit()
    assert balance(engine) == (110 if racing else 120)
    assert auditor.audit(logs).verdict == (verdict if racing else "clean")


@pytest.mark.parametrize("database", ["postgres", "sqlite"])
def test_ordinary_statements_leave_the_audit_clean(logs, recorder, engine, database):
    engine = engine if database == "postgres" else sa.create_engine("sqlite://")
    sessions = record_sessions(recorder, orm.sessionmaker(engine))
    Base.metadata.create_all(engine)
    assert sa.inspect(engine).get_columns("accounts")
    own = {
        "postgres": ["SET LOCAL lock_timeout = 50", "SELECT pg_advisory_xact_lock(1)", "SELECT now()"],
        "sqlite": ["PRAGMA foreign_keys = ON", "SELECT name FROM sqlite_master"],
    }
    for start in (engine.begin, sessions.begin):
        with start() as on:
            for sql in ("SELECT 1", "SELECT 'delete from x'", "SAVEPOINT s", "RELEASE s", *own[database]):
                on.execute(sa.text(sql))
    assert did(logs, "read", "write") == []
    with engine.begin() as connection:
        connection.execute(
            sa.text("INSERT INTO accounts (id, owner) VALUES (7, 'a, b'), (8, :o)"), {"o": "c"}
        )
        connection.execute(sa.text("UPDATE accounts SET balance = balance + 1 WHERE id = 7"))
        connection.execute(sa.text("UPDATE accounts SET balance = 0 WHERE id = 99"))
        connection.execute(Note.__table__.insert().values(account=7))
        with connection.begin_nested() as savepoint:
            connection.execute(sa.text("DELETE FROM accounts WHERE id = 8"))
            savepoint.rollback()
    with sessions.begin() as session:
        session.bulk_update_mappings(Account, [{"id": 8, "owner": "d"}])
        session.execute(sa.update(Account), [{"id": 7, "owner": "e"}])
    written = [
        (each["key"], each.get("commutes")) for each in lines(logs) if each["op"] in ("write", "delete")
    ]
    assert written == [
        ("accounts/7", None),
        ("accounts/8", None),
        ("accounts/7", "relative"),
        ("notes/1", None),
        ("accounts/8", None),
        ("accounts/7", None),
    ]
    assert audited(logs) == CLEAN


@pytest.mark.parametrize("sql", ["SELECT * FROM rich", "SELECT total()", "DO $$ BEGIN END $$"])
def test_text_that_hides_its_tables_is_never_clean(logs, engine, sessions, sql):
    with sessions.begin() as session:
        session.execute(sa.text("CREATE VIEW rich AS SELECT * FROM accounts"))
        session.execute(
            sa.text("CREATE FUNCTION total() RETURNS numeric RETURN (SELECT sum(balance) FROM rich)")
        )
        session.get(Seat, 1).taken = 1
    assert audited(logs) == CLEAN
    with engine.connect() as connection:
        connection.execute(sa.text(sql))
    assert audited(logs) == ("inconclusive", set())


def test_a_connections_commit_that_is_refused_is_a_rollback(logs, engine, sessions):
    strict = engine.execution_options(isolation_level="SERIALIZABLE")
    with strict.connect() as one, strict.connect() as other:
        for connection, (read, written) in ((one, (1, 2)), (other, (2, 1))):
            connection.execute(sa.select(Account).filter_by(id=read))
            connection.execute(sa.update(Account).filter_by(id=written).values(balance=0))
        one.commit()
        with pytest.raises(sa.exc.OperationalError):
            other.commit()
    assert len(did(logs, "rollback")) == 1
    assert audited(logs) == CLEAN


def test_links_and_what_a_flush_handler_does_are_logged(logs, recorder):
    class Own(orm.DeclarativeBase):
        pass

    ends = (sa.Column(name, sa.ForeignKey(f"{name}s.id")) for name in ("post", "tag"))
    links = sa.Table("links", Own.metadata, *ends)

    class Tag(Own):
        __tablename__ = "tags"
        id = sa.Column(sa.Integer, primary_key=True)
        uses = sa.Column(sa.Integer, default=0)

    class Post(Own):
        __tablename__ = "posts"
        id = sa.Column(sa.Integer, primary_key=True)
        tags = orm.relationship(Tag, secondary=links)

    @sa.event.listens_for(Post, "after_insert")
    def count(mapper, connection, post):
        connection.execute(sa.update(Tag).filter_by(id=2).values(uses=Tag.uses + 1))

    Own.metadata.create_all(engine := sa.create_engine("sqlite://"))
    sessions = record_sessions(recorder, orm.sessionmaker(engine))
    with sessions.begin() as session:
        session.add(Tag(id=2))
    with sessions.begin() as session:
        session.add(Post(id=1, tags=[session.get(Tag, 2)]))
    with sessions.begin() as session:
        post = session.get(Post, 1)
        post.tags.clear()
        assert not session.scalars(sa.select(Post).join(Post.tags).order_by(sa.text("abs(uses)"))).all()
    written = sorted(key for _, key in did(logs, "write") if "?" not in key)
    assert written == ["links/1/2", "posts/1", "tags/2", "tags/2"]
    assert did(logs, "delete") == [("transaction", "links/1/2")]
    assert {key for _, key in did(logs, "read")[-3:]} == {"posts/?any", "links/?any", "tags/?any"}
    assert audited(logs) == CLEAN


@pytest.mark.parametrize("racing", [True, False])
@pytest.mark.parametrize(
    "look",
    [lambda s: s.get(Account, 1).balance, lambda s: s.scalar(sa.select(Account.balance).filter_by(id=1))],
)
def test_a_request_that_reads_in_one_transaction_and_writes_in_another(
    logs, recorder, engine, sessions, look, racing
):
    def deposit(run):
        with (request := recorder.for_run(run).branch("request")), sessions() as session:
            before = look(session)
        yield
        with request, engine.begin() as connection:
            connection.execute(ACCOUNTS.update().where(BY_ID).values(balance=before + 10))
        request.commit()

    steps = [deposit("a"), deposit("b")]
    for each in steps if racing else ():
        next(each)
    for each in steps:
        list(each)
    assert balance(engine) == (110 if racing else 120)
    assert auditor.audit(logs).verdict == ("violations" if racing else "clean")


@pytest.mark.parametrize(
    ("level", "verdict"),
    [("READ COMMITTED", "violations"), ("REPEATABLE READ", "clean"), ("SERIALIZABLE", "clean")],
)
def test_a_report_in_text_sees_its_snapshot(logs, engine, sessions, level, verdict):
    query = sa.text("SELECT balance FROM accounts WHERE id = :id")
    with engine.execution_options(isolation_level=level).begin() as report:
        total = report.scalar(query, {"id": 1})
        with sessions.begin() as session:
            session.get(Account, 1).balance -= 5
            session.get(Account, 2).balance += 5
        total += report.scalar(query, {"id": 2})
    assert (total == 200) == (verdict == "clean")
    assert auditor.audit(logs).verdict == verdict


def shapes():
    other, ids = ACCOUNTS.alias(), sa.select(Account.id).where(Account.id < 3)
    zeroed = sa.update(Account).values(balance=0).returning(Account.id).cte()
    upsert = (
        postgresql.insert(Account)
        .values(id=1)
        .on_conflict_do_update(index_elements=["id"], set_={"owner": "x"})
    )
    for statement, expected in [
        (sa.union(ids, sa.select(Note.id)), "read notes/?any"),
        (sa.select(other.c.id).where(other.c.id == 1), "read accounts/?any"),
        (sa.select(sa.exists().where(Note.id > 1)), "read notes/?any"),
        (sa.select(Account).where(Account.notes.any()), "read notes/?any"),
        (sa.select(ids.cte()), "read accounts/?any"),
        (sa.select(sa.text("id")).select_from(sa.table("notes")), "read notes/?any"),
        (sa.select(sa.text("id")).select_from(sa.text("notes")), "read notes/?any"),
        (sa.select(Note).from_statement(sa.text("SELECT * FROM notes")), "read notes/?any"),
        (sa.text("SELECT id FROM notes").columns(Note.id), "read notes/?any"),
        (sa.text("SELECT extract(year FROM due) FROM accounts, notes"), "read notes/?any"),
        (sa.lambda_stmt(lambda: sa.select(Account.owner).where(Account.id == 1)), "read accounts/1"),
        (
            sa.lambda_stmt(lambda: sa.update(Account).where(Account.id == 1).values(owner="x")),
            "write accounts/1",
        ),
        (sa.insert(Note).values([{"id": 1}, {"id": 2}]), "write notes/2"),
        (sa.insert(Note).values(id=5).returning(Note), "write notes/5"),
        (sa.update(Account).filter_by(id=2).values(owner="x").returning(Account), "write accounts/2"),
        (upsert, "write accounts/1"),
        (sa.text("CREATE TABLE t (a int REFERENCES notes ON UPDATE CASCADE ON DELETE SET NULL)"), None),
        (sa.select(sa.func.now()), None),
        (sa.select(zeroed), "gap"),
        (sa.update(other).where(other.c.id == 1).values(owner="x"), "gap"),
        (sa.insert(Note).from_select(["id"], ids), "gap"),
        (sa.text("UPDATE accounts SET balance = 0 FROM seats WHERE seats.id = 1"), "gap"),
    ]:
        yield pytest.param(statement, expected, id=expected)


@pytest.mark.parametrize(("statement", "expected"), list(shapes()))
def test_each_shape_of_statement_is_logged_or_leaves_a_gap(logs, engine, sessions, statement, expected):
    for start in (sessions, engine.connect):
        before = len(lines(logs))
        with start() as on:
            on.execute(statement)
        events = [each for each in lines(logs)[before:] if "key" in each or "auditor_gap" in each]
        logged = {"gap" if "auditor_gap" in each else f"{each['op']} {each['key']}" for each in events}
        assert expected in logged if expected else not logged
        assert ("gap" in logged) == (expected == "gap")
