"""Follows a LangGraph invocation, and makes a branch of each execution of a node and each tool call."""

from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.errors import GraphInterrupt, ParentCommand

from auditor.recorder.branch import Branch, entered
from auditor.recorder.invocation import Invocation
from auditor.recorder.journal import Line, lock
from auditor.recorder.recorder import Recorder, locators

_MOST_PAUSED = 10_000
_paused: dict[tuple[object, ...], tuple[list[Branch], Invocation]] = {}
"""By folder and step: the nodes that had returned, and what they had read. Any handler may see the resume."""


@dataclass
class _Graph:
    """One invocation of a graph or subgraph."""

    branch: Branch
    invocation: Invocation
    thread: object
    nodes: dict[str, list[Branch]] = field(default_factory=dict)
    step: tuple[object, ...] = ()
    """The folder, and the thread, namespace and number of the step under way."""
    returned: list[Branch] = field(default_factory=list)
    paused: bool = False

    def finish_step(self) -> None:
        for node in self.returned:
            if not node.ended:
                node.commit()
        self.returned = []


@dataclass
class _Chain:
    """Any runnable that has started and not ended."""

    name: str
    parent: "_Chain | None"
    blocks: tuple[Branch, ...]
    """The `with` blocks that it started in. A block entered since then is inside it."""
    branch: Branch | None = None
    """Of a node, or of a tool call in one."""
    step_of: _Graph | None = None
    """For a node."""
    graph: _Graph | None = None

    def enclosing_node(self) -> "_Chain | None":
        return self if self.step_of else self.parent and self.parent.enclosing_node()

    def working_for(self, blocks: tuple[Branch, ...]) -> Branch | None:
        if self.branch:
            return self.branch if self.blocks == blocks else None
        return self.parent.working_for(blocks) if self.parent else None


class RecordingHandler(BaseCallbackHandler):
    """Commits each node, with its tool calls, when its step is complete."""

    run_inline = True
    raise_error = True

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._chains: dict[UUID | None, _Chain] = {}

    def branches(self, node: str) -> list[Branch]:
        """From inside a node: the executions of this node so far in the same invocation, oldest first."""
        chain = self._chains.get(getattr(_callbacks(), "parent_run_id", None))
        caller = chain and chain.enclosing_node()
        if not (caller and caller.step_of):
            raise RuntimeError("branches() was called outside a node. Pass this handler in the callbacks")
        return list(caller.step_of.nodes.get(node, ()))

    def on_chain_start(
        self,
        serialized: Any,
        inputs: Any,
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        tags: list[str] | None = None,
        metadata: dict[str, Any] | None = None,
        **details: Any,
    ) -> None:
        chain = self._start(details.get("name") or "graph", run_id, parent_run_id)
        if chain.parent and metadata and any(tag.startswith("graph:step:") for tag in tags or ()):
            with lock:
                graph = chain.step_of = self._enter_step(chain.parent, metadata)
                chain.branch = self._spawn(chain.name, graph.branch, graph)
                graph.nodes.setdefault(chain.name, []).append(chain.branch)

    def on_tool_start(
        self,
        serialized: Any,
        input_str: str,
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        **details: Any,
    ) -> None:
        """The tool calls of one node may run at once, and race."""
        chain = self._start(
            details.get("name") or (serialized or {}).get("name", "tool"), run_id, parent_run_id
        )
        node = chain.enclosing_node()
        if node and node.step_of and (caller := self._caller(chain)):
            with lock:
                chain.branch = self._spawn(f"{node.name}.{chain.name}", caller, node.step_of)

    def on_retriever_start(
        self, serialized: Any, query: str, *, run_id: UUID, parent_run_id: UUID | None = None, **_: Any
    ) -> None:
        self._start("retriever", run_id, parent_run_id)

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **_: Any) -> None:
        self._end(run_id, None)

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        # A command to the parent graph travels as an exception, but is a way of returning.
        self._end(run_id, None if isinstance(error, ParentCommand) else error)

    on_tool_end = on_retriever_end = on_chain_end  # type: ignore[assignment]
    on_tool_error = on_retriever_error = on_chain_error

    def _start(self, name: str, run_id: UUID, parent_run_id: UUID | None) -> _Chain:
        chain = self._chains[run_id] = _Chain(name, self._chains.get(parent_run_id), entered.get())
        return chain

    def _caller(self, chain: _Chain) -> Branch | None:
        node = chain.working_for(chain.blocks)
        return node or next((b for b in chain.blocks if b.recorder.run == self._recorder.run), None)

    def _id(self, name: str, thread: object) -> str:
        return self._recorder.unique_id(name) + ("" if thread is None else f"/{thread}")

    def _spawn(self, name: str, parent: Branch, graph: _Graph) -> Branch:
        branch = self._recorder.spawn(self._id(name, graph.thread), parent, agent=name)
        graph.invocation.started(branch)
        self._recorder.journal.at_work += 1
        return branch

    def _enter_step(self, owner: _Chain, metadata: dict[str, Any]) -> _Graph:
        thread = metadata.get("thread_id")
        namespace = metadata.get("langgraph_checkpoint_ns", "").rpartition("|")[0]
        step = (self._recorder.journal.folder, thread, namespace, metadata.get("langgraph_step"))
        graph = owner.graph
        if graph and step == graph.step:
            return graph
        returned, invocation = _paused.pop(step, ([], None))
        if graph is None:
            caller = self._caller(owner)
            branch = self._recorder.spawn(self._id(owner.name, thread), caller, agent=owner.name)
            branch.invocation = branch.invocation or invocation or Invocation()
            graph = owner.graph = _Graph(branch, branch.invocation, thread)
        graph.finish_step()
        graph.step, graph.returned = step, returned
        return graph

    def _end(self, run_id: UUID, error: BaseException | None) -> None:
        chain = self._chains.pop(run_id, None)
        if chain and chain.branch:
            chain.branch.stop_working()
        with lock:
            if chain and chain.graph:
                self._end_graph(chain.graph, error)
            if chain and (branch := chain.branch):
                self._recorder.journal.at_work -= 1
                if branch.invocation:
                    branch.invocation.returned(branch)
                if chain.step_of:
                    self._end_node(branch, chain.step_of, error)
                elif branch.parent:
                    # Even if it raised: the node decides what becomes of that.
                    branch.parent.parts.append(branch)

    def _end_node(self, node: Branch, graph: _Graph, error: BaseException | None) -> None:
        if error is None:
            graph.returned.append(node)
        elif isinstance(error, GraphInterrupt):
            graph.paused = True
            node.log(Line("pause"))
        else:
            node.fail(error)

    def _end_graph(self, graph: _Graph, error: BaseException | None) -> None:
        graph.invocation.returned(graph.branch)
        if error is None and not graph.paused:
            graph.finish_step()
            graph.branch.commit()
        elif graph.thread is not None:
            # The checkpointer holds their results, and applies them only if this step is resumed.
            _paused[graph.step] = (graph.returned, graph.invocation)
            if len(_paused) > _MOST_PAUSED:
                del _paused[next(iter(_paused))]


def _callbacks() -> object:
    return (var_child_runnable_config.get() or {}).get("callbacks")


def _running_branch() -> Branch | None:
    callbacks: Any = _callbacks()
    for handler in getattr(callbacks, "handlers", ()):
        if isinstance(handler, RecordingHandler) and (chain := handler._chains.get(callbacks.parent_run_id)):
            return chain.working_for(entered.get())
    return None


locators.append(_running_branch)
