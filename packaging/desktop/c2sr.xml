<?xml version="1.0" encoding="UTF-8"?>
<mime-info xmlns="http://www.freedesktop.org/standards/shared-mime-info">
  <mime-type type="application/x-c2sr-trace">
    <comment>c2sr trace</comment>
    <icon name="c2sr"/>
    <glob pattern="*.c2sr"/>
    <magic priority="80">
      <match type="string" offset="0" value="\x89C2SR\r\n\x1a"/>
    </magic>
  </mime-type>
  <mime-type type="application/x-c2sr-case">
    <comment>c2sr packed case</comment>
    <icon name="c2sr"/>
    <sub-class-of type="application/zip"/>
    <glob pattern="*.c2sr-case"/>
    <!-- A zip whose first member is the trace. -->
    <magic priority="80">
      <match type="string" offset="0" value="PK\003\004">
        <match type="string" offset="30" value="trace.c2sr"/>
      </match>
    </magic>
  </mime-type>
</mime-info>
