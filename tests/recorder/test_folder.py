"""A real folder of files."""

import fcntl
import json
import logging
import multiprocessing
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from auditor.recorder import RecordedFolder
from tests.support.recording import CLEAN, audited, broken, did


@pytest.fixture
def plain(tmp_path):
    (tmp_path / "work").mkdir()
    (tmp_path / "work" / "notes.json").write_text("[]")
    return tmp_path / "work"


@pytest.fixture
def folder(recorder, plain):
    return RecordedFolder(recorder, plain)


def by_text(path, notes):
    path.write_text(json.dumps(notes))


def by_open(path, notes):
    with path.open("w") as file:
        json.dump(notes, file)


def by_open_unclosed(path, notes):
    path.open("w").write(json.dumps(notes))


def by_replacing(path, notes):
    by_text(scratch := path.with_suffix(f".{os.getpid()}"), notes)
    scratch.replace(path)


def add_note(recorder, folder, save, turn, barrier):
    with recorder.branch("agent") as branch:
        with turn:
            with (folder / "notes.json").open() as file:
                notes = [*json.load(file), recorder.run]
            if not barrier:
                save(folder / "notes.json", notes)
                return branch.commit()
        barrier.wait()
        with turn:
            save(folder / "notes.json", notes)
            return branch.commit()


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("racing", [False, True])
@pytest.mark.parametrize("save", [by_text, by_open, by_open_unclosed, by_replacing])
def test_processes_that_rewrite_one_file(logs, recorder, plain, folder, save, racing):
    context = multiprocessing.get_context("fork")
    shared = (folder, save, context.Lock(), racing and context.Barrier(3))
    workers = [context.Process(target=add_note, args=(recorder.for_run(run), *shared)) for run in "abc"]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert len(json.loads((plain / "notes.json").read_text())) == (1 if racing else 3)
    assert ("lost-update" in broken(logs)) if racing else (audited(logs) == CLEAN)


@pytest.mark.parametrize("undone", [False, True])
def test_only_putting_a_file_back_undoes_a_write(logs, recorder, folder, undone):
    with recorder.branch("loser") as loser:
        (folder / "notes.json").write_text("[1]")
        (folder / "draft").touch()
    assert [effect.key for effect in loser.check_rollback()] == ["draft", "notes.json"]
    if undone:
        with loser.undoing():
            (folder / "draft").unlink()
            (folder / "notes.json").write_text("[]")
    loser.rollback()
    with recorder.for_run("next").branch("reader") as reader:
        (folder / "notes.json").read_text()
        assert (folder / "draft").exists() != undone
        reader.commit()
    findings = {(rule, key) for rule, _, key in audited(logs)[1]}
    rules = () if undone else ("uncompensated-effect", "phantom-commit")
    assert findings == {(rule, key) for rule in rules for key in ("draft", "notes.json")}


@pytest.mark.parametrize(
    ("look", "conflicts"),
    [
        (lambda tasks: tasks.iterdir(), True),
        (lambda tasks: tasks.glob("*.md"), True),
        (lambda tasks: tasks.parent.rglob("*.md"), True),
        (lambda tasks: tasks.glob("*.txt"), False),
    ],
)
def test_two_that_list_a_folder_and_both_add_a_file(logs, recorder, folder, look, conflicts):
    (tasks := folder / "tasks").mkdir()
    branches = [recorder.for_run(run).branch("add") for run in "ab"]
    for branch in branches:
        with branch:
            assert not list(look(tasks))
    for name, branch in enumerate(branches):
        with branch:
            (tasks / f"{name}.md").write_text("fix the build")
            branch.commit()
    assert (broken(logs) == {"non-serializable"}) if conflicts else (audited(logs) == CLEAN)


def test_two_that_list_a_folder_and_each_change_a_file_of_their_own(logs, recorder, folder):
    branches = {name: recorder.for_run(name).branch("edit") for name in "ab"}
    for name in branches:
        (folder / name).write_text("first")
    for branch in branches.values():
        with branch:
            assert len(list(folder.iterdir())) == 3
    for name, branch in branches.items():
        with branch:
            (folder / name).write_text("second")
            branch.commit()
    assert audited(logs) == CLEAN


def test_appends_lose_nothing(logs, recorder, folder):
    branches = [recorder.for_run(run).branch("add") for run in "ab"]
    for branch in branches:
        with branch, (folder / "journal").open("a") as file:
            print(branch.id, file=file)
    with recorder.branch("reader") as reader:
        assert len((folder / "journal").read_text().split()) == 2
    for branch in (*branches, reader):
        branch.commit()
    assert audited(logs) == CLEAN


def test_it_behaves_as_a_path(logs, plain, folder):
    (plain / "link").symlink_to("notes.json")
    (folder / "a" / "b").mkdir(parents=True)
    odd = folder.joinpath("a", os.fsdecode(b"\xff.txt"))
    assert odd.write_text("é\n", "utf-16", newline="\r\n") == 2
    assert (odd.read_text("utf-16"), odd.suffix, odd.parent) == ("é\n", ".txt", plain / "a")
    moved = (folder / "a").rename(folder / "c")
    assert sorted(path.name for path in moved.iterdir()) == ["b", odd.name]
    (folder / "link").write_bytes(b"1")
    (folder / "c" / ".." / "notes.json").unlink()
    (folder / "gone").unlink(missing_ok=True)
    with pytest.raises(FileNotFoundError):
        (folder / "gone").read_text()
    assert [key for _, key in did(logs, "write") if "?" not in key] == [
        "a/\\udcff.txt",
        "c/\\udcff.txt",
        "notes.json",
    ]
    assert [key for _, key in did(logs, "delete")] == ["a/\\udcff.txt", "notes.json"]
    assert audited(logs) == CLEAN


def test_a_plain_path_that_escapes_is_never_clean(logs, folder):
    (folder / "notes.json").write_text("[1]")
    os.truncate(folder / "notes.json", 0)
    assert audited(logs) == ("inconclusive", set())


@pytest.mark.parametrize(
    ("change", "is_listed"),
    [
        (lambda folder: (folder / "draft.json").touch(), True),
        (lambda folder: (folder / "notes.json").unlink(), True),
        (lambda folder: (folder / "notes.json").write_text("[1]"), False),
        (lambda folder: (folder / "draft.txt").touch(), False),
    ],
)
def test_a_listing_sees_what_a_loser_made_or_removed(logs, recorder, folder, change, is_listed):
    with recorder.branch("loser") as loser:
        change(folder)
    with recorder.branch("reader") as reader:
        list(folder.glob("*.json"))
        reader.commit()
    loser.rollback()
    assert ("phantom-commit" in broken(logs)) == is_listed


def add_under_flock(recorder, folder, barrier):
    with recorder.branch("agent") as branch:
        with (folder / "notes.json").open("r+") as file:
            barrier.wait()
            fcntl.flock(file, fcntl.LOCK_EX)
            notes = json.load(file)
            file.seek(0)
            json.dump([*notes, recorder.run], file)
        branch.commit()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_locking_the_open_file_repairs_the_race(logs, recorder, plain, folder):
    context = multiprocessing.get_context("fork")
    barrier = context.Barrier(4)
    workers = [
        context.Process(target=add_under_flock, args=(recorder.for_run(run), folder, barrier))
        for run in "abcd"
    ]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert sorted(json.loads((plain / "notes.json").read_text())) == [*"abcd"]
    assert len(did(logs, "read")) == len(did(logs, "write")) == 4
    assert audited(logs) == CLEAN


@pytest.mark.parametrize(
    "use",
    [
        lambda path: Path(str(path)).read_text(),
        lambda path: shutil.copy(__file__, f"{path}"),
        lambda path: subprocess.run(f"echo [2] > {path.as_posix()}", shell=True, check=True),
        lambda path: subprocess.run(["ls"], cwd=str(path.parent), check=True),
    ],
)
def test_a_path_as_text_is_harmless_until_it_is_used(logs, recorder, folder, use, caplog):
    with recorder.branch("agent") as branch:
        logging.warning("writing %s in %s", folder / "notes.json", folder)
        (folder / "notes.json").write_text("[1]")
        assert [path.stat().st_size for path in folder.glob("*.json")] == [3]
        assert Path(__file__).read_text()
        branch.commit()
    assert "notes.json" in caplog.text
    assert audited(logs) == CLEAN
    use(folder / "notes.json")
    assert audited(logs) == ("inconclusive", set())


def claim(recorder, folder, listed):
    listed.wait()
    with recorder.branch("claim") as branch:
        if not (folder / "closed").exists():
            (folder / "late.task").touch()
        branch.commit()


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("racing", [False, True])
def test_a_listing_is_made_stale_by_a_process_that_never_lists(logs, recorder, folder, racing):
    context = multiprocessing.get_context("fork")
    worker = context.Process(
        target=claim, args=(recorder.for_run("other"), folder, listed := context.Event())
    )
    worker.start()
    with recorder.branch("close") as branch:
        assert not list(folder.glob("*.task"))
        if racing:
            listed.set()
            worker.join()
        (folder / "closed").touch()
        branch.commit()
    listed.set()
    worker.join()
    assert (broken(logs) == {"non-serializable"}) if racing else (audited(logs) == CLEAN)
