"""Static figures, and the colours and figure data that the report shares with them."""
