"""What both ends of the RPC API share: names, versions, results and the transport."""
