"""Time NumPyro's chains. Each is one scan, compiled before the clock starts."""

from collections.abc import Iterable, Iterator
from typing import Any

import jax
from numpyro.infer import NUTS

from benchmarks.measure import timed

CHAINS, TUNE, DRAWS = 4, 1000, 1000


def timed_runs(kernel: NUTS, seeds: Iterable[int]) -> Iterator[tuple[list[Any], float]]:
    """For each seed, the chains' draws by name, and the seconds that they took."""
    keys = [jax.random.split(jax.random.PRNGKey(seed), CHAINS) for seed in seeds]
    starts = [[kernel.init(key, TUNE, None, (), {}) for key in run] for run in keys]
    constrain = kernel.postprocess_fn((), {})

    def step(state: Any, _: None) -> tuple[Any, Any]:
        state = kernel.sample(state, (), {})
        return state, state.z

    def chain(state: Any) -> Any:
        path = jax.lax.scan(step, state, None, TUNE + DRAWS)[1]
        return jax.vmap(constrain)(jax.tree.map(lambda values: values[TUNE:], path))

    compiled = jax.jit(chain).lower(starts[0][0]).compile()

    def run_chains(states: list[Any]) -> list[Any]:
        return [jax.block_until_ready(compiled(state)) for state in states]

    return (timed(run_chains, states) for states in starts)
