<?xml version="1.0" ?>
<FlowMonitor>
  <FlowStats>
    <Flow flowId="1" timeFirstTxPacket="+501111ns" timeFirstRxPacket="+503191ns" timeLastTxPacket="+1.00111e+06ns" timeLastRxPacket="+1.00951e+06ns" delaySum="+42469ns" jitterSum="+6339ns" lastDelay="+8395ns" txBytes="5517" rxBytes="5517" txPackets="8" rxPackets="8" lostPackets="0" timesForwarded="8">
      <delayHistogram nBins="1" >
        <bin index="0" start="0" width="0.001" count="8" />
      </delayHistogram>
      <jitterHistogram nBins="1" >
        <bin index="0" start="0" width="0.001" count="7" />
      </jitterHistogram>
      <packetSizeHistogram nBins="53" >
        <bin index="2" start="40" width="20" count="2" />
        <bin index="11" start="220" width="20" count="1" />
        <bin index="52" start="1040" width="20" count="5" />
      </packetSizeHistogram>
      <flowInterruptionsHistogram nBins="0" >
      </flowInterruptionsHistogram>
    </Flow>
    <Flow flowId="2" timeFirstTxPacket="+501340ns" timeFirstRxPacket="+504430ns" timeLastTxPacket="+1.00134e+06ns" timeLastRxPacket="+1.00765e+06ns" delaySum="+17586ns" jitterSum="+3251ns" lastDelay="+6313ns" txBytes="1591" rxBytes="1591" txPackets="4" rxPackets="4" lostPackets="0" timesForwarded="8">
      <delayHistogram nBins="1" >
        <bin index="0" start="0" width="0.001" count="4" />
      </delayHistogram>
      <jitterHistogram nBins="1" >
        <bin index="0" start="0" width="0.001" count="3" />
      </jitterHistogram>
      <packetSizeHistogram nBins="53" >
        <bin index="2" start="40" width="20" count="2" />
        <bin index="23" start="460" width="20" count="1" />
        <bin index="52" start="1040" width="20" count="1" />
      </packetSizeHistogram>
      <flowInterruptionsHistogram nBins="0" >
      </flowInterruptionsHistogram>
    </Flow>
    <Flow flowId="3" timeFirstTxPacket="+503191ns" timeFirstRxPacket="+505271ns" timeLastTxPacket="+1.00951e+06ns" timeLastRxPacket="+1.01158e+06ns" delaySum="+14488ns" jitterSum="+12ns" lastDelay="+2068ns" txBytes="288" rxBytes="288" txPackets="7" rxPackets="7" lostPackets="0" timesForwarded="7">
      <delayHistogram nBins="1" >
        <bin index="0" start="0" width="0.001" count="7" />
      </delayHistogram>
      <jitterHistogram nBins="1" >
        <bin index="0" start="0" width="0.001" count="6" />
      </jitterHistogram>
      <packetSizeHistogram nBins="3" >
        <bin index="2" start="40" width="20" count="7" />
      </packetSizeHistogram>
      <flowInterruptionsHistogram nBins="0" >
      </flowInterruptionsHistogram>
    </Flow>
    <Flow flowId="4" timeFirstTxPacket="+504430ns" timeFirstRxPacket="+507520ns" timeLastTxPacket="+1.00765e+06ns" timeLastRxPacket="+1.01073e+06ns" delaySum="+9242ns" jitterSum="+14ns" lastDelay="+3076ns" txBytes="128" rxBytes="128" txPackets="3" rxPackets="3" lostPackets="0" timesForwarded="6">
      <delayHistogram nBins="1" >
        <bin index="0" start="0" width="0.001" count="3" />
      </delayHistogram>
      <jitterHistogram nBins="1" >
        <bin index="0" start="0" width="0.001" count="2" />
      </jitterHistogram>
      <packetSizeHistogram nBins="3" >
        <bin index="2" start="40" width="20" count="3" />
      </packetSizeHistogram>
      <flowInterruptionsHistogram nBins="0" >
      </flowInterruptionsHistogram>
    </Flow>
    <Flow flowId="5" timeFirstTxPacket="+509194ns" timeFirstRxPacket="+512284ns" timeLastTxPacket="+1.0092e+06ns" timeLastRxPacket="+1.01348e+06ns" delaySum="+10446ns" jitterSum="+1218ns" lastDelay="+4280ns" txBytes="797" rxBytes="797" txPackets="3" rxPackets="3" lostPackets="0" timesForwarded="6">
      <delayHistogram nBins="1" >
        <bin index="0" start="0" width="0.001" count="3" />
      </delayHistogram>
      <jitterHistogram nBins="1" >
        <bin index="0" start="0" width="0.001" count="2" />
      </jitterHistogram>
      <packetSizeHistogram nBins="36" >
        <bin index="2" start="40" width="20" count="2" />
        <bin index="35" start="700" width="20" count="1" />
      </packetSizeHistogram>
      <flowInterruptionsHistogram nBins="0" >
      </flowInterruptionsHistogram>
    </Flow>
    <Flow flowId="6" timeFirstTxPacket="+509497ns" timeFirstRxPacket="+512587ns" timeLastTxPacket="+1.0095e+06ns" timeLastRxPacket="+1.01395e+06ns" delaySum="+10618ns" jitterSum="+1390ns" lastDelay="+4452ns" txBytes="680" rxBytes="680" txPackets="3" rxPackets="3" lostPackets="0" timesForwarded="6">
      <delayHistogram nBins="1" >
        <bin index="0" start="0" width="0.001" count="3" />
      </delayHistogram>
      <jitterHistogram nBins="1" >
        <bin index="0" start="0" width="0.001" count="2" />
      </jitterHistogram>
      <packetSizeHistogram nBins="30" >
        <bin index="2" start="40" width="20" count="2" />
        <bin index="29" start="580" width="20" count="1" />
      </packetSizeHistogram>
      <flowInterruptionsHistogram nBins="0" >
      </flowInterruptionsHistogram>
    </Flow>
    <Flow flowId="7" timeFirstTxPacket="+511113ns" timeFirstRxPacket="+513193ns" timeLastTxPacket="+1.01111e+06ns" timeLastRxPacket="+1.01483e+06ns" delaySum="+11532ns" jitterSum="+1658ns" lastDelay="+3714ns" txBytes="1181" rxBytes="1181" txPackets="4" rxPackets="4" lostPackets="0" timesForwarded="4">
      <delayHistogram nBins="1" >
        <bin index="0" start="0" width="0.001" count="4" />
      </delayHistogram>
      <jitterHistogram nBins="1" >
        <bin index="0" start="0" width="0.001" count="3" />
      </jitterHistogram>
      <packetSizeHistogram nBins="53" >
        <bin index="2" start="40" width="20" count="3" />
        <bin index="52" start="1040" width="20" count="1" />
      </packetSizeHistogram>
      <flowInterruptionsHistogram nBins="0" >
      </flowInterruptionsHistogram>
    </Flow>
    <Flow flowId="8" timeFirstTxPacket="+512284ns" timeFirstRxPacket="+515374ns" timeLastTxPacket="+1.01348e+06ns" timeLastRxPacket="+1.01655e+06ns" delaySum="+6166ns" jitterSum="+14ns" lastDelay="+3076ns" txBytes="88" rxBytes="88" txPackets="2" rxPackets="2" lostPackets="0" timesForwarded="4">
      <delayHistogram nBins="1" >
        <bin index="0" start="0" width="0.001" count="2" />
      </delayHistogram>
      <jitterHistogram nBins="1" >
        <bin index="0" start="0" width="0.001" count="1" />
      </jitterHistogram>
      <packetSizeHistogram nBins="3" >
        <bin index="2" start="40" width="20" count="2" />
      </packetSizeHistogram>
      <flowInterruptionsHistogram nBins="0" >
      </flowInterruptionsHistogram>
    </Flow>
    <Flow flowId="9" timeFirstTxPacket="+512587ns" timeFirstRxPacket="+515677ns" timeLastTxPacket="+1.01395e+06ns" timeLastRxPacket="+1.01703e+06ns" delaySum="+6166ns" jitterSum="+14ns" lastDelay="+3076ns" txBytes="88" rxBytes="88" txPackets="2" rxPackets="2" lostPackets="0" timesForwarded="4">
      <delayHistogram nBins="1" >
        <bin index="0" start="0" width="0.001" count="2" />
      </delayHistogram>
      <jitterHistogram nBins="1" >
        <bin index="0" start="0" width="0.001" count="1" />
      </jitterHistogram>
      <packetSizeHistogram nBins="3" >
        <bin index="2" start="40" width="20" count="2" />
      </packetSizeHistogram>
      <flowInterruptionsHistogram nBins="0" >
      </flowInterruptionsHistogram>
    </Flow>
    <Flow flowId="10" timeFirstTxPacket="+513193ns" timeFirstRxPacket="+515273ns" timeLastTxPacket="+1.01483e+06ns" timeLastRxPacket="+1.0169e+06ns" delaySum="+6216ns" jitterSum="+12ns" lastDelay="+2068ns" txBytes="128" rxBytes="128" txPackets="3" rxPackets="3" lostPackets="0" timesForwarded="3">
      <delayHistogram nBins="1" >
        <bin index="0" start="0" width="0.001" count="3" />
      </delayHistogram>
      <jitterHistogram nBins="1" >
        <bin index="0" start="0" width="0.001" count="2" />
      </jitterHistogram>
      <packetSizeHistogram nBins="3" >
        <bin index="2" start="40" width="20" count="3" />
      </packetSizeHistogram>
      <flowInterruptionsHistogram nBins="0" >
      </flowInterruptionsHistogram>
    </Flow>
    <Flow flowId="11" timeFirstTxPacket="+537329ns" timeFirstRxPacket="+539409ns" timeLastTxPacket="+1.04307e+06ns" timeLastRxPacket="+1.04975e+06ns" delaySum="+91311ns" jitterSum="+14429ns" lastDelay="+6681ns" txBytes="12037" rxBytes="12037" txPackets="14" rxPackets="14" lostPackets="0" timesForwarded="14">
      <delayHistogram nBins="1" >
        <bin index="0" start="0" width="0.001" count="14" />
      </delayHistogram>
      <jitterHistogram nBins="1" >
        <bin index="0" start="0" width="0.001" count="13" />
      </jitterHistogram>
      <packetSizeHistogram nBins="53" >
        <bin index="2" start="40" width="20" count="2" />
        <bin index="25" start="500" width="20" count="1" />
        <bin index="52" start="1040" width="20" count="11" />
      </packetSizeHistogram>
      <flowInterruptionsHistogram nBins="0" >
      </flowInterruptionsHistogram>
    </Flow>
    <Flow flowId="12" timeFirstTxPacket="+539409ns" timeFirstRxPacket="+541489ns" timeLastTxPacket="+1.04975e+06ns" timeLastRxPacket="+1.05182e+06ns" delaySum="+26896ns" jitterSum="+12ns" lastDelay="+2068ns" txBytes="528" rxBytes="528" txPackets="13" rxPackets="13" lostPackets="0" timesForwarded="13">
      <delayHistogram nBins="1" >
        <bin index="0" start="0" width="0.001" count="13" />
      </delayHistogram>
      <jitterHistogram nBins="1" >
        <bin index="0" start="0" width="0.001" count="12" />
      </jitterHistogram>
      <packetSizeHistogram nBins="3" >
        <bin index="2" start="40" width="20" count="13" />
      </packetSizeHistogram>
      <flowInterruptionsHistogram nBins="0" >
      </flowInterruptionsHistogram>
    </Flow>
  </FlowStats>
  <Ipv4FlowClassifier>
    <Flow flowId="2" sourceAddress="10.0.0.1" destinationAddress="10.0.0.10" protocol="6" sourcePort="49153" destinationPort="10001">
      <Dscp value="0x0" packets="4" />
    </Flow>
    <Flow flowId="5" sourceAddress="10.0.0.1" destinationAddress="10.0.0.10" protocol="6" sourcePort="49154" destinationPort="10002">
      <Dscp value="0x0" packets="3" />
    </Flow>
    <Flow flowId="6" sourceAddress="10.0.0.1" destinationAddress="10.0.0.10" protocol="6" sourcePort="49155" destinationPort="10003">
      <Dscp value="0x0" packets="3" />
    </Flow>
    <Flow flowId="11" sourceAddress="10.0.0.1" destinationAddress="10.0.0.17" protocol="6" sourcePort="49156" destinationPort="10005">
      <Dscp value="0x0" packets="14" />
    </Flow>
    <Flow flowId="4" sourceAddress="10.0.0.10" destinationAddress="10.0.0.1" protocol="6" sourcePort="10001" destinationPort="49153">
      <Dscp value="0x0" packets="3" />
    </Flow>
    <Flow flowId="8" sourceAddress="10.0.0.10" destinationAddress="10.0.0.1" protocol="6" sourcePort="10002" destinationPort="49154">
      <Dscp value="0x0" packets="2" />
    </Flow>
    <Flow flowId="9" sourceAddress="10.0.0.10" destinationAddress="10.0.0.1" protocol="6" sourcePort="10003" destinationPort="49155">
      <Dscp value="0x0" packets="2" />
    </Flow>
    <Flow flowId="3" sourceAddress="10.0.0.10" destinationAddress="10.0.0.13" protocol="6" sourcePort="10000" destinationPort="49153">
      <Dscp value="0x0" packets="7" />
    </Flow>
    <Flow flowId="10" sourceAddress="10.0.0.10" destinationAddress="10.0.0.13" protocol="6" sourcePort="10004" destinationPort="49154">
      <Dscp value="0x0" packets="3" />
    </Flow>
    <Flow flowId="1" sourceAddress="10.0.0.13" destinationAddress="10.0.0.10" protocol="6" sourcePort="49153" destinationPort="10000">
      <Dscp value="0x0" packets="8" />
    </Flow>
    <Flow flowId="7" sourceAddress="10.0.0.13" destinationAddress="10.0.0.10" protocol="6" sourcePort="49154" destinationPort="10004">
      <Dscp value="0x0" packets="4" />
    </Flow>
    <Flow flowId="12" sourceAddress="10.0.0.17" destinationAddress="10.0.0.1" protocol="6" sourcePort="10005" destinationPort="49156">
      <Dscp value="0x0" packets="13" />
    </Flow>
  </Ipv4FlowClassifier>
  <Ipv6FlowClassifier>
  </Ipv6FlowClassifier>
  <FlowProbes>
    <FlowProbe index="0">
      <FlowStats  flowId="2" packets="4" bytes="1591" delayFromFirstProbeSum="+0ns" >
      </FlowStats>
      <FlowStats  flowId="4" packets="3" bytes="128" delayFromFirstProbeSum="+9242ns" >
      </FlowStats>
      <FlowStats  flowId="5" packets="3" bytes="797" delayFromFirstProbeSum="+0ns" >
      </FlowStats>
      <FlowStats  flowId="6" packets="3" bytes="680" delayFromFirstProbeSum="+0ns" >
      </FlowStats>
      <FlowStats  flowId="8" packets="2" bytes="88" delayFromFirstProbeSum="+6166ns" >
      </FlowStats>
      <FlowStats  flowId="9" packets="2" bytes="88" delayFromFirstProbeSum="+6166ns" >
      </FlowStats>
      <FlowStats  flowId="11" packets="14" bytes="12037" delayFromFirstProbeSum="+0ns" >
      </FlowStats>
      <FlowStats  flowId="12" packets="13" bytes="528" delayFromFirstProbeSum="+26896ns" >
      </FlowStats>
    </FlowProbe>
    <FlowProbe index="1">
    </FlowProbe>
    <FlowProbe index="2">
      <FlowStats  flowId="2" packets="4" bytes="1591" delayFromFirstProbeSum="+6114ns" >
      </FlowStats>
      <FlowStats  flowId="4" packets="3" bytes="128" delayFromFirstProbeSum="+6134ns" >
      </FlowStats>
      <FlowStats  flowId="5" packets="3" bytes="797" delayFromFirstProbeSum="+3643ns" >
      </FlowStats>
      <FlowStats  flowId="6" packets="3" bytes="680" delayFromFirstProbeSum="+3815ns" >
      </FlowStats>
      <FlowStats  flowId="8" packets="2" bytes="88" delayFromFirstProbeSum="+4092ns" >
      </FlowStats>
      <FlowStats  flowId="9" packets="2" bytes="88" delayFromFirstProbeSum="+4092ns" >
      </FlowStats>
      <FlowStats  flowId="11" packets="14" bytes="12037" delayFromFirstProbeSum="+67229ns" >
      </FlowStats>
      <FlowStats  flowId="12" packets="13" bytes="528" delayFromFirstProbeSum="+13448ns" >
      </FlowStats>
    </FlowProbe>
    <FlowProbe index="3">
    </FlowProbe>
    <FlowProbe index="4">
      <FlowStats  flowId="1" packets="8" bytes="5517" delayFromFirstProbeSum="+24939ns" >
      </FlowStats>
      <FlowStats  flowId="2" packets="4" bytes="1591" delayFromFirstProbeSum="+10433ns" >
      </FlowStats>
      <FlowStats  flowId="3" packets="7" bytes="288" delayFromFirstProbeSum="+7244ns" >
      </FlowStats>
      <FlowStats  flowId="4" packets="3" bytes="128" delayFromFirstProbeSum="+3108ns" >
      </FlowStats>
      <FlowStats  flowId="5" packets="3" bytes="797" delayFromFirstProbeSum="+6803ns" >
      </FlowStats>
      <FlowStats  flowId="6" packets="3" bytes="680" delayFromFirstProbeSum="+6952ns" >
      </FlowStats>
      <FlowStats  flowId="7" packets="4" bytes="1181" delayFromFirstProbeSum="+5786ns" >
      </FlowStats>
      <FlowStats  flowId="8" packets="2" bytes="88" delayFromFirstProbeSum="+2074ns" >
      </FlowStats>
      <FlowStats  flowId="9" packets="2" bytes="88" delayFromFirstProbeSum="+2074ns" >
      </FlowStats>
      <FlowStats  flowId="10" packets="3" bytes="128" delayFromFirstProbeSum="+3108ns" >
      </FlowStats>
    </FlowProbe>
    <FlowProbe index="5">
    </FlowProbe>
    <FlowProbe index="6">
      <FlowStats  flowId="1" packets="8" bytes="5517" delayFromFirstProbeSum="+42469ns" >
      </FlowStats>
      <FlowStats  flowId="2" packets="4" bytes="1591" delayFromFirstProbeSum="+17586ns" >
      </FlowStats>
      <FlowStats  flowId="3" packets="7" bytes="288" delayFromFirstProbeSum="+0ns" >
      </FlowStats>
      <FlowStats  flowId="4" packets="3" bytes="128" delayFromFirstProbeSum="+0ns" >
      </FlowStats>
      <FlowStats  flowId="5" packets="3" bytes="797" delayFromFirstProbeSum="+10446ns" >
      </FlowStats>
      <FlowStats  flowId="6" packets="3" bytes="680" delayFromFirstProbeSum="+10618ns" >
      </FlowStats>
      <FlowStats  flowId="7" packets="4" bytes="1181" delayFromFirstProbeSum="+11532ns" >
      </FlowStats>
      <FlowStats  flowId="8" packets="2" bytes="88" delayFromFirstProbeSum="+0ns" >
      </FlowStats>
      <FlowStats  flowId="9" packets="2" bytes="88" delayFromFirstProbeSum="+0ns" >
      </FlowStats>
      <FlowStats  flowId="10" packets="3" bytes="128" delayFromFirstProbeSum="+0ns" >
      </FlowStats>
    </FlowProbe>
    <FlowProbe index="7">
    </FlowProbe>
    <FlowProbe index="8">
      <FlowStats  flowId="1" packets="8" bytes="5517" delayFromFirstProbeSum="+0ns" >
      </FlowStats>
      <FlowStats  flowId="3" packets="7" bytes="288" delayFromFirstProbeSum="+14488ns" >
      </FlowStats>
      <FlowStats  flowId="7" packets="4" bytes="1181" delayFromFirstProbeSum="+0ns" >
      </FlowStats>
      <FlowStats  flowId="10" packets="3" bytes="128" delayFromFirstProbeSum="+6216ns" >
      </FlowStats>
    </FlowProbe>
    <FlowProbe index="9">
    </FlowProbe>
    <FlowProbe index="10">
      <FlowStats  flowId="11" packets="14" bytes="12037" delayFromFirstProbeSum="+91311ns" >
      </FlowStats>
      <FlowStats  flowId="12" packets="13" bytes="528" delayFromFirstProbeSum="+0ns" >
      </FlowStats>
    </FlowProbe>
    <FlowProbe index="11">
    </FlowProbe>
  </FlowProbes>
</FlowMonitor>
