"""The tools that the runner itself provides, with no server behind them."""
