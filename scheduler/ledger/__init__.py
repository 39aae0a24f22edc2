"""The durable record: current rows, and the journal that orders every change to them."""
