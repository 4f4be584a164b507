"""auditwheel, counting on no more of a machine than its C and C++ runtime. It takes auditwheel's arguments.

The manylinux policies also count on X11, GL and GLib, which Debian's FFmpeg links and a bare server lacks.
"""

import json
import re
import sys
import tempfile
from pathlib import Path

from auditwheel import policy
from auditwheel.libc import Libc
from auditwheel.main import main

DESKTOP_LIBRARIES = re.compile(r"lib(X|GL|ICE|SM|g(lib|object|thread)|expat)")

if __name__ == "__main__":
    policies = json.loads(policy._POLICY_JSON_MAP[Libc.GLIBC].read_text())
    for entry in policies:
        entry["lib_whitelist"] = [name for name in entry["lib_whitelist"] if not DESKTOP_LIBRARIES.match(name)]
    with tempfile.NamedTemporaryFile("w") as file:
        print(json.dumps(policies), file=file, flush=True)
        policy._POLICY_JSON_MAP[Libc.GLIBC] = Path(file.name)
        sys.exit(main())
