"""Nova's scheduler RPC, translated onto Billet's methods. Nothing here imports Nova.

Each layer imports only those below it:

- ``frontend`` serves the RPC, and ``check`` lists what Billet would not honour.
- ``shadow`` judges copies of the calls that nova-scheduler answers, and writes only to the ledger.
- ``configuration`` reads ``nova.conf``, and ``notifications`` sends those that it asks for.
- ``placing`` answers one request. It decides on hosts, and commits to them apart from that.
- ``sync`` reads Nova and Placement in the background, and makes the ledger follow them.
- ``allocations`` writes servers' allocations, and takes back those of failed requests.
- ``translate`` turns Nova's requests and hosts into Billet's. It writes nothing anywhere.
- ``apis`` reads the REST APIs, ``cells`` reads Nova's databases, ``scheduler_api`` calls Billet,
  and ``fleet`` holds Nova's nodes.
- ``broker`` listens on Nova's broker.
- ``provider_trees``, ``records`` and ``options`` are plain values, and ``releases`` has what
  differs between Novas.
"""
