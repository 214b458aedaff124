"""Where pysnc's tests find their instance. Its source archive leaves this module out."""

import os


class Constants:
    server = os.environ["SIMULATOR_URL"]
    credentials = ("admin", "demo-admin")
