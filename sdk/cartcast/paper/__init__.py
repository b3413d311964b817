"""The published double LSTM and its targeting experiment, built as published."""
