<system version="2">
  <cpu numaid="0" affinity="00000001" arch="x86_64" vendor="AuthenticAMD" familyid="175" modelid="1">
    <pci busid="0000:01:00.0" class="0x120000" vendor="0x1002" device="0x0001" subsystem_vendor="0x1002" subsystem_device="0x0001" link_speed="32.0 GT/s PCIe" link_width="16"/>
  </cpu>
</system>
