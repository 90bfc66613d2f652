"""The home of the headless trainer. It holds no training stage yet."""
