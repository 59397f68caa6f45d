"""One scene, scored in every combination of format, option, protocol and route.

| Module | Job |
|---|---|
| `scene` | Draws the truth and the prediction |
| `plain` | Counts them in NumPy, by each protocol's rules |
| `writers` | Puts them into each format, as that format's own tool would |
| `cells` | Lists the combinations, those that are refused, and a set that covers every pair |
| `stage` | For one cell: what each side's files hold, how to read them, and what they mean |
| `routes` | Has the product score a stage |
| `test_grid` | Compares each cell with the plain count |
| `test_rules` | The same for the rules as options, in every pair of their values |
| `test_laws` | Compares the product with itself, on other scenes, in every format |

To add a format, give it a function and a line in `writers`. The grid uses only the product's
public names and its table of formats, so that it holds however the product is built.

    pytest tests/grid                 every pair of values
    pytest tests/grid --grid 5000     also 5,000 cells drawn at random, and more cases of each law
    pytest tests/grid --grid full     every cell, which takes days: choose formats with -k
    python -m tests.grid.cells        prints the numbers of cells
"""
