"""The database: connections, migrations, blobs, and a cache of what it last said."""
