"""The client of the control channel, which `dump`, `top` and `attach` use."""
