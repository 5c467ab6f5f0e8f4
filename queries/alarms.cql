-- A function over two streams. Limits have no TIMESTAMP, so they are reference data: readings never wait for them.
REGISTER STREAM readings (ts TIMESTAMP, sensor VARCHAR(16), value DOUBLE);
REGISTER STREAM limits (sensor VARCHAR(16), highest DOUBLE);

REGISTER QUERY alarms $*alarms.overLimit(readings, limits);
