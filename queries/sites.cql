-- An async function, declared here instead of in the XML file.
REGISTER STREAM readings (ts TIMESTAMP, sensor VARCHAR(16), value DOUBLE);

REGISTER FUNCTION sites.locate RETURNS (sensor VARCHAR(16), site VARCHAR, value DOUBLE) FROM 'locate.ts';
REGISTER QUERY located $*sites.locate['sites.json'](readings);
