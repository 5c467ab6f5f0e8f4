<?xml version="1.0" encoding="UTF-8"?>
<!-- Read at each registration. A function's file is functions/<path>/<class>.ts; see docs/functions.md. -->
<root:ExternalFunctionDefinition
    xmlns:root="http://www.hitachi.co.jp/soft/xml/sdp/function"
    xmlns:group="http://www.hitachi.co.jp/soft/xml/sdp/function/functiongroup">
  <group:FunctionGroup name="stats" path=".">
    <group:StreamFunction name="movingAverage" class="moving-average">
      <group:ReturnInformation name="sensor" type="VARCHAR(16)"/>
      <group:ReturnInformation name="average" type="DOUBLE"/>
    </group:StreamFunction>
  </group:FunctionGroup>
  <group:FunctionGroup name="alarms" path=".">
    <group:StreamFunction name="overLimit" class="over-limit">
      <group:ReturnInformation name="sensor" type="VARCHAR(16)"/>
      <group:ReturnInformation name="value" type="DOUBLE"/>
      <group:ReturnInformation name="highest" type="DOUBLE"/>
    </group:StreamFunction>
  </group:FunctionGroup>
</root:ExternalFunctionDefinition>
