"""What goes wrong, and when. Faults of schedulers overlap those of everything else."""

import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from tests.chaos.cloud import SHRINKING, SHRUNK_SIZE
from tests.support.galera import Galera
from tests.support.processes import PATIENCE, wait_until

GRANTS_BETWEEN_FAULTS = 25


class Faults:
    def __init__(self, cloud, broker, database, seed):
        self.done = Counter()
        self._cloud = cloud
        self._broker = broker
        self._database = database
        self._seed = seed

    def run(self, seconds):
        """Go through every fault, in seeded order, and again until ``seconds`` have passed."""
        enough = threading.Event()
        with ThreadPoolExecutor(1) as thread:
            schedulers = thread.submit(self._harass_schedulers, enough)
            try:
                self._harass_the_rest(time.monotonic() + seconds)
            finally:
                enough.set()
        schedulers.result()

    def _harass_schedulers(self, enough):
        dice = random.Random(f"{self._seed} schedulers")
        while not (enough.is_set() and self.done["freeze scheduler"]):
            killed, frozen = dice.sample(self._cloud.schedulers, 2)
            self._kill(killed, dice)
            enough.wait(dice.uniform(0, 3))
            self._freeze(frozen, dice)
            # On a slow machine, schedulers would otherwise be killed faster than they start.
            killed.wait_for_log("The scheduler is serving", timeout=2 * PATIENCE)
            enough.wait(dice.uniform(0, 3))

    def _kill(self, scheduler, dice):
        assert scheduler.running, f"{scheduler.name} exited by itself{scheduler.tail()}"
        scheduler.kill()
        time.sleep(dice.uniform(0, 1))
        scheduler.start()
        self.done["kill scheduler"] += 1

    def _freeze(self, scheduler, dice):
        scheduler.freeze()
        # Always past the callers' timeout, and sometimes past the database's.
        time.sleep(dice.uniform(3.5, 7))
        scheduler.thaw()
        self.done["freeze scheduler"] += 1

    def _harass_the_rest(self, deadline):
        dice = random.Random(f"{self._seed} servers")
        nodes = dice.sample(sorted(self._cloud.layout.racks), len(self._cloud.layout.racks))
        self._await_grants()
        while not self.done["restart broker"] or time.monotonic() < deadline:
            victims = [
                ("restart broker", self._broker),
                ("restart database", self._database),
                ("restart agent", dice.choice(self._cloud.twins)),
            ]
            if isinstance(self._database, Galera):
                victims.append(("restart database node", self._database.nodes[1]))
            for name, victim in dice.sample(victims, len(victims)):
                # Killed just after a queue is declared, RabbitMQ never elects it a leader.
                gently = victim is self._broker or dice.random() < 0.3
                (victim.stop if gently else victim.kill)()
                time.sleep(dice.uniform(0, 2))
                victim.start()
                self.done[name] += 1
                self._await_grants()
                if nodes:
                    self._change_rack(nodes.pop(), dice)
                self._cloud.fleet.resize(SHRINKING, SHRUNK_SIZE)

    def _change_rack(self, node, dice):
        racks = self._cloud.layout.racks
        new = dice.choice(sorted({*racks.values()} - {racks[node]}))
        self._cloud.administer("update_aggregate", name=racks[node], remove_hosts=[node])
        self._cloud.administer("update_aggregate", name=new, add_hosts=[node])

    def _await_grants(self):
        """Service must resume by itself. This also keeps a slow machine's run from being empty."""
        history = self._cloud.history
        goal = history.count("select_destinations") + GRANTS_BETWEEN_FAULTS
        wait_until(lambda: history.count("select_destinations") >= goal, "service to resume")
