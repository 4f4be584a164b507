"""A network namespace with only loopback, which keeps DDS's multicast on this computer, and a Fast DDS node in it."""

import itertools
import os
import re
import shutil
import subprocess

from tests.conftest import BIN, wait_until
from tests.selfdrive.bridges.ros_messages import HUMBLE, cdr

SET_UP = "ip link set lo up multicast on && ip route add 224.0.0.0/4 dev lo && echo up && exec cat"


def dds_names(topic, kind):
    package, _, name = kind.split("/")
    return "rt" + topic if topic.startswith("/") else topic, f"{package}::msg::dds_::{name}_"


class Network:
    """`spawn` is the fixture's. Raises PermissionError where no namespace can be made."""

    def __init__(self, spawn, folder):
        self.spawn, self.folder, self.numbers = spawn, folder, itertools.count()
        self.user = ["--user"] if os.geteuid() else []
        command = ["unshare", "--net", *(["--map-root-user"] if self.user else []), "sh", "-c", SET_UP]
        environment = {"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"}
        self.holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
        if self.holder.stdout.readline() != b"up\n":
            raise PermissionError("cannot make a network namespace")

    def close(self):
        self.holder.communicate()

    def start(self, program, *args, stdin=None, **variables):
        inherited = {name: value for name, value in os.environ.items() if not re.match("ROS_|CYCLONEDDS|FAST", name)}
        enter = ["--target", self.holder.pid, "--net", *self.user, "--preserve-credentials"]
        return self.spawn(shutil.which("nsenter"), *enter, BIN / program, *args, stdin=stdin, env=inherited | variables)

    def peer(self, domain=0):
        return Peer(self, self.start("dds_peer", domain, stdin=subprocess.PIPE))

    def new_path(self):
        return self.folder / f"dds-{next(self.numbers)}"


class Peer:
    def __init__(self, network, process):
        self.network, self.process, self.names = network, process, {}

    def tell(self, *words):
        self.process.stdin.write((" ".join(map(str, words)) + "\n").encode())
        self.process.stdin.flush()

    def advertise(self, topic, kind, qos="reliable"):
        self.names[topic], dds_type = dds_names(topic, kind)
        self.tell("advertise", self.names[topic], dds_type, qos)

    def wait_for_reader(self, topic):
        wait_until(lambda: f"matched {self.names[topic]} 1" in self.process.output(), f"a reader of {topic}")

    def send(self, topic, message):
        file = self.network.new_path()
        file.write_bytes(message if isinstance(message, bytes) else cdr(message))
        self.tell("send", self.names[topic], file)

    def subscribe(self, topic, kind, qos="reliable", store=HUMBLE):
        """Returns a function that gives the messages so far."""
        (folder := self.network.new_path()).mkdir()
        self.tell("subscribe", *dds_names(topic, kind), qos, folder)

        def messages():
            files = sorted(folder.glob("[0-9]*"), key=lambda file: int(file.name))
            return [store.deserialize_cdr(file.read_bytes(), kind) for file in files]

        return messages
