from tests.support.reading import *  # noqa: F403
