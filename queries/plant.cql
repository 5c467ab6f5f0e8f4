-- The mean of each sensor's last five readings.
-- stats.movingAverage is declared in config/ExternalFunctionDefinition.xml.
REGISTER STREAM readings (ts TIMESTAMP, sensor VARCHAR(16), value DOUBLE);

REGISTER QUERY smooth $*stats.movingAverage[5](readings) AS (sensor, mean);
