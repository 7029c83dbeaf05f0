"""A tree of tasks on top of some Dask collections."""

import sys
import uuid
from collections.abc import Callable
from typing import Any

from perpend._sources.dask_blocks import Blocks, dask, internals
from perpend._sources.progress import Bar

_FAN_IN = 8


class Graph:
    """One layer of tasks, which read the blocks of the `sources`."""

    def __init__(self, table: Blocks) -> None:
        self.sources = [table]
        self.leaves: list[Any] = []
        self._name = f"perpend-{uuid.uuid4().hex}"
        self._tasks: dict[Any, Any] = {}

    def add(self, task: tuple[Any, ...]) -> tuple[str, int]:
        """Add a task, and return its key."""
        key = self._name, len(self._tasks)
        self._tasks[key] = task
        return key

    def compute(self, merge: Callable[..., Any], bar: Bar) -> Any:
        """Merge the leaves, in a tree that depends on their number alone."""
        keys = self.leaves
        while len(keys) > 1:
            starts = range(0, len(keys), _FAN_IN)
            keys = [self.add((merge, *keys[start : start + _FAN_IN])) for start in starts]
        inputs = [blocks.parts[0] for blocks in self.sources]
        with internals():
            graphs = dask.highlevelgraph.HighLevelGraph
            graph = graphs.from_collections(self._name, self._tasks, inputs)
            root = type(inputs[0])(keys[0], graph, layer=self._name)
        return self._watch(root, bar) if bar.enabled else root.compute()

    def _watch(self, root: Any, bar: Bar) -> Any:
        """Compute with a progress bar, fed by futures on a cluster and by callbacks elsewhere."""
        leaves = set(self.leaves)

        def after_task(key: Any, *_: Any) -> None:
            bar.advance(key in leaves)

        with internals():
            client: Any = getattr(dask.base.get_scheduler(), "__self__", None)
        if not hasattr(client, "futures"):
            with dask.callbacks.Callback(posttask=after_task):
                return root.compute()
        with internals():
            graph = root.dask.cull({root.key})
        result, *futures = client.get(graph, [root.key, *leaves], sync=False)
        finished = sys.modules["distributed"].as_completed(futures)
        # A future that is held keeps its result on a worker.
        del futures
        for future in finished:
            after_task(future.key)
        return result.result()
