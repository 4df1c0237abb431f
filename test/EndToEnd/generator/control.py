"""Fills blocks with random ops, among them branches, loops and calls with blocks of their own."""

import numpy as np

from . import compute, idioms, ranks
from .builder import Block, commas, types_of
from .collectives import any_collective, pick_index, same_type_collective
from .groups import pick_groups

MAX_DEPTH = 2


def fill(block, count):
    """Adds `count` random steps, each on any tensor in scope."""
    weights = {
        any_collective: 8,
        compute.generic: 3,
        compute.elementwise: 3,
        compute.convert: 1,
        compute.view: 2,
        collective_of_view: 3,
        idioms.any_idiom: 4,
        ranks.choose: 1,
    }
    for _ in range(count):
        if block.depth < MAX_DEPTH and block.rng.random() < 0.18:
            operands = [block.pick()]
            operands += [block.pick(operands[0].type) for _ in range(block.rng.randrange(3))]
            operands += [block.pick() for _ in range(block.rng.randrange(2))]
            block.values += block.rng.choice([branch, for_loop, while_loop, call])(block, operands)
        else:
            (step,) = block.rng.choices(list(weights), list(weights.values()))
            block.values.append(step(block, block.pick()))


def collective_of_view(block, x):
    return any_collective(block, compute.view(block, x))


def _fill_body(body, like):
    """Returns results of the types of `like`: often those values again, swapped or repeated."""
    fill(body, body.rng.randrange(3))
    results = []
    for value in like:
        peers = [peer for peer in like if peer.type == value.type]
        chosen = body.rng.choice([*peers, body.pick(value.type)])
        change = body.rng.choice([None, None, same_type_collective, compute.elementwise])
        results.append(change(body, chosen) if change else chosen)
    return results


def _nested(block, together, arguments, counter):
    values = [*block.values, *arguments]
    return Block(block.module, values, together, block.seed, counter, block.depth + 1)


def _pick_control(block, bound):
    """Picks groups that will each go their own way, and the index that tells which."""
    keeps = block.rng.random() < 0.4
    groups = block.together if keeps else pick_groups(block.rng, block.together, ragged=True)
    return groups, pick_index(block, groups, bound)


def _select(mask, chosen, others):
    """Takes the rows of `chosen` for the replicas in `mask`."""
    selected = [rows.copy() for rows in others]
    for rows, new in zip(selected, chosen, strict=True):
        rows[mask] = new[mask]
    return selected


def _bind(values, rows):
    return list(zip(values, rows, strict=True))


def branch(block, like):
    groups, index = _pick_control(block, 2)
    condition = block.emit(f"arith.index_cast {index} : index to i1", "i1", np.bool_, index)
    arms = [_nested(block, groups, [], block.counter) for _ in range(2)]
    arms = [(arm, _fill_body(arm, like)) for arm in arms]
    text = " else ".join(arm.text("scf.yield", results) for arm, results in arms)

    def meaning(data):
        return _select(data[condition], *(arm.run(data, [], results) for arm, results in arms))

    types = [value.type for value in like]
    return block.emit_many(f"scf.if {condition} -> ({commas(types)}) {text}", types, meaning)


class _Loop:
    """The body of a loop whose trip count may differ between groups."""

    def __init__(self, block, starts):
        groups, self.trip_count = _pick_control(block, 4)
        self.starts = starts
        self.zero, self.one = block.constant(0), block.constant(1)
        self.counter = block.module.value("index")
        self.carried = [block.module.value(start.type) for start in starts]
        self.body = _nested(block, groups, self.carried, self.counter)
        self.results = _fill_body(self.body, self.carried)

    def meaning(self, data):
        rows, trip_count = [data[start] for start in self.starts], data[self.trip_count]
        for iteration in range(trip_count.max()):
            arguments = [
                (self.counter, np.full_like(trip_count, iteration)),
                *_bind(self.carried, rows),
            ]
            rows = _select(
                iteration < trip_count, self.body.run(data, arguments, self.results), rows
            )
        return rows


def _assignments(targets, sources):
    return commas(f"{target} = {source}" for target, source in _bind(targets, sources))


def _parameters(values):
    return commas(f"{value}: {value.type}" for value in values)


def for_loop(block, starts):
    loop = _Loop(block, starts)
    text = (
        f"scf.for {loop.counter} = {loop.zero} to {loop.trip_count} step {loop.one} "
        f"iter_args({_assignments(loop.carried, starts)}) -> ({types_of(starts)}) "
        + loop.body.text("scf.yield", loop.results)
    )
    return block.emit_many(text, [start.type for start in starts], loop.meaning)


def while_loop(block, starts):
    """The condition hands on the tensors in another order than it gets them."""
    loop, module = _Loop(block, starts), block.module
    count, *seen = before = [module.value(value.type) for value in [loop.counter, *starts]]
    order = block.rng.sample(range(len(starts)), len(starts))
    handed, after = ([values[i] for i in order] for values in (seen, loop.carried))
    more = module.name("%more")
    add = f"arith.addi {loop.counter}, {loop.one} : index"
    following = loop.body.emit(add, "index", np.add, loop.counter, loop.one)
    body = loop.body.text("scf.yield", [following, *loop.results]).removeprefix("{")
    text = f"""scf.while ({_assignments(before, [loop.zero, *starts])})
    : ({types_of(before)}) -> (index, {types_of(handed)}) {{
  {more} = arith.cmpi ult, {count}, {loop.trip_count} : index
  scf.condition({more}) {commas([count, *handed])} : index, {types_of(handed)}
}} do {{
^bb0({_parameters([loop.counter, *after])}):{body}"""

    def meaning(data):
        rows = loop.meaning(data)
        return [data[loop.trip_count], *(rows[i] for i in order)]

    return block.emit_many(text, ["index", *(value.type for value in handed)], meaning)[1:]


def call(block, operands):
    """Defines a function and calls it, perhaps again on its own results."""
    module, types = block.module, [operand.type for operand in operands]
    seed, *tensors = parameters = [module.value(type_) for type_ in [block.seed.type, *types]]
    body = Block(module, tensors, block.together, seed, depth=block.depth + 1)
    results, name = _fill_body(body, tensors), module.name("@callee")
    module.functions.append(
        f"func.func private {name}({_parameters(parameters)}) -> ({commas(types)}) "
        + body.text("return", results)
    )

    def emit_call(passed):
        return block.emit_many(
            f"func.call {name}({commas(passed)}) : ({types_of(passed)}) -> ({commas(types)})",
            types,
            lambda data: body.run({}, _bind(parameters, map(data.get, passed)), results),
        )

    for _ in range(block.rng.randint(1, 2)):
        operands = emit_call([block.seed, *operands])
    return operands
