"""Descent from vertex to vertex, after Barrodale and Roberts (1973).

A vertex has one slot for each term. ``basis[slot]`` is the row held on its
outcome there, and ``edges[slot]`` is the change in b that raises that row's
index by one and leaves the other held rows where they are.
"""

from typing import NamedTuple

import numpy as np

from censel.numerics.arrays import Array, Integers
from censel.numerics.jit import inlined, kernel, summing_kernel
from censel.numerics.quantile.problem import Problem, add_rows, piece_at, project, slope_on

# A slot that holds no row: not yet tried, flat in one direction, or moved by no row at all.
FREE, REVERSED, UNIDENTIFIED = -1, -2, -3
# A slope of the mean loss smaller than this is rounding.
FLAT = 1e-13
# A row that moves more slowly than this along a unit direction is parallel to it.
PARALLEL = 1e-9


class Vertex(NamedTuple):
    b: Array
    edges: Array
    basis: Integers


@kernel
def vertex_from(start: Array) -> Vertex:
    """A point from which to descend. The descent fills in its edges and basis."""
    return Vertex(start.copy(), np.empty((start.size, start.size)), np.empty(start.size, np.int64))


@summing_kernel
def steepest_edge(vertex: Vertex, gradient: Array, fall: Array, rise: Array) -> tuple[int, float, float]:
    """The slot to release (-1 at a minimum), the multiple of its edge with unit length, and the slope there.

    Empty slots go first, which lets a descent start anywhere.
    """
    _, edges, basis = vertex
    filling = False
    for slot in range(basis.size):
        filling |= UNIDENTIFIED < basis[slot] < 0
    best, best_multiple, best_slope = -1, 0.0, np.inf if filling else 0.0
    for slot in range(basis.size):
        row = basis[slot]
        if row == UNIDENTIFIED or (filling and row >= 0):
            continue
        along, square = 0.0, 0.0
        for j in range(basis.size):
            along += edges[slot, j] * gradient[j]
            square += edges[slot, j] ** 2
        multiple = 1 / np.sqrt(square)
        up, down = (along, -along) if filling else (along + rise[row], fall[row] - along)
        slope = min(up, down) * multiple
        if slope < best_slope - FLAT:
            best, best_slope = slot, slope
            best_multiple = -multiple if down < up and slope < -FLAT else multiple
    return best, best_multiple, best_slope


@summing_kernel
def hold(vertex: Vertex, slot: int, row: int, x: Array) -> None:
    """Put a row, whose regressors are ``x``, in a slot: a rank-one update of the edges."""
    _, edges, basis = vertex
    basis[slot] = row
    pivot = 0.0
    for j in range(x.size):
        pivot += edges[slot, j] * x[j]
    for j in range(x.size):
        edges[slot, j] /= pivot
    for other in range(x.size):
        if other != slot:
            overlap = 0.0
            for j in range(x.size):
                overlap += edges[other, j] * x[j]
            for j in range(x.size):
                edges[other, j] -= overlap * edges[slot, j]


@inlined
def arrival(index: float, velocity: float, floor: float, ceiling: float) -> float:
    """The step at which a row leaves the piece between ``floor`` and ``ceiling``."""
    step = ((ceiling if velocity > 0 else floor) - index) / velocity
    return max(step, 0.0) if abs(velocity) > PARALLEL else np.inf


@inlined
def ends_of(piece: int, lower: float, outcome: float, upper: float) -> tuple[float, float]:
    if piece < 2:
        return (lower, outcome) if piece == 1 else (-np.inf, lower)
    return (outcome, upper) if piece == 2 else (upper, np.inf)


# A line search needs only the first few kinks in order, so their steps are kept in a tournament.
# The level of width w starts at position w, and its entry i is the lesser of entries i and i + w
# of the next level. Unlike a heap, that can be built with vector instructions.


@inlined
def build_tournament(tree: Array) -> None:
    width = np.uint64(tree.size // 4)
    while width:
        left = width + width
        right = left + width
        for i in range(width):
            tree[width + i] = min(tree[left + i], tree[right + i])
        width >>= np.uint64(1)


@inlined
def winner(tree: Array) -> int:
    entry, width = 0, 1
    while 2 * width < tree.size:
        entry += width * (tree[np.uint64(2 * width + entry)] != tree[1])
        width *= 2
    return entry


@inlined
def replay(tree: Array, entry: int, step: float) -> None:
    width = tree.size // 2
    while width:
        tree[np.uint64(width + entry)] = step
        step = min(step, tree[np.uint64(width + (entry ^ (width >> 1)))])
        width >>= 1
        entry &= width - 1


@kernel
def exchange(problem: Problem, vertex: Vertex) -> bool:
    """Move ``vertex`` from its b to a local minimum, and say whether one was reached.

    Each step follows the steepest edge across kinks until the loss stops falling.
    """
    design, lower, outcome, upper, fall, rise, _, _, linear = problem
    b, edges, basis = vertex
    terms, rows = design.shape
    for slot in range(terms):
        basis[slot] = FREE
        for j in range(terms):
            edges[slot, j] = slot == j

    index, velocity, floor, ceiling = np.empty(rows), np.empty(rows), np.empty(rows), np.empty(rows)
    pieces = np.empty(rows, np.int64)
    project(design, b, index)
    for i in range(rows):
        pieces[i] = piece_at(index[i], lower[i], outcome[i], upper[i])
        floor[i], ceiling[i] = ends_of(pieces[i], lower[i], outcome[i], upper[i])
        velocity[i] = slope_on(pieces[i], fall[i], rise[i])
    gradient, direction, x = linear.copy(), np.empty(terms), np.empty(terms)
    add_rows(design, velocity, gradient)

    leaves = 2
    while leaves < rows:
        leaves *= 2
    tree = np.empty(2 * leaves)
    steps = tree[leaves:]
    for i in range(rows, leaves):
        steps[i] = np.inf

    for _pivot in range(1000 + 500 * terms):
        slot, multiple, slope = steepest_edge(vertex, gradient, fall, rise)
        if slot < 0:
            return True
        for j in range(terms):
            direction[j] = multiple * edges[slot, j]
        project(design, direction, velocity)

        row = basis[slot]
        if row >= 0:
            pieces[row] = 2 if multiple > 0 else 1
            floor[row], ceiling[row] = ends_of(pieces[row], lower[row], outcome[row], upper[row])
            change = slope_on(pieces[row], fall[row], rise[row])
            for j in range(terms):
                gradient[j] += change * design[j, row]
        for i in range(rows):
            steps[i] = arrival(index[i], velocity[i], floor[i], ceiling[i])
        build_tournament(tree)

        level = 1e-10 * slope - FLAT
        step, stopped = 0.0, False
        while not stopped and tree[1] < np.inf:
            step, row = tree[1], winner(tree)
            left = pieces[row]
            entered = left + 1 if velocity[row] > 0 else left - 1
            before = slope_on(left, fall[row], rise[row])
            change = slope_on(entered, fall[row], rise[row]) - before
            slope += change * velocity[row]
            stopped = left + entered == 3 and slope >= level
            if stopped:
                change, floor[row], ceiling[row] = -before, -np.inf, np.inf
            else:
                pieces[row] = entered
                floor[row], ceiling[row] = ends_of(entered, lower[row], outcome[row], upper[row])
                replay(tree, row, arrival(index[row], velocity[row], floor[row], ceiling[row]))
            for j in range(terms):
                x[j] = design[j, row]
                gradient[j] += change * x[j]

        for j in range(terms):
            b[j] += step * direction[j]
        for i in range(rows):
            index[i] += step * velocity[i]
        if stopped:
            hold(vertex, slot, row, x)
        elif slope < -PARALLEL:
            return False
        elif basis[slot] >= 0:
            # The edge is flat for ever, and only rounding made it look downhill.
            return step == 0
        else:
            basis[slot] = REVERSED if basis[slot] == FREE else UNIDENTIFIED
            for j in range(terms):
                edges[slot, j] = -direction[j]
    return False
