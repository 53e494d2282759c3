# What a card would send for a stream's recorded settings. Frames are lists of bytes, without the FCS. The packet group
# and the timestamp are checked to lie in the payload, and are not written.

proc hal::option {settings name otherwise} {
    if {[dict exists $settings $name]} { return [dict get $settings $name] }
    return $otherwise
}
proc hal::flag {settings name} { string is true -strict [option $settings $name false] }
proc hal::number {pairs} { expr "0x[join $pairs {}]" }
proc hal::bytes {value count} {
    set all {}
    while {[incr count -1] >= 0} { lappend all [expr {$value >> 8 * $count & 255}] }
    return $all
}
proc hal::unhex {pairs} { bytes [number $pairs] [llength $pairs] }
proc hal::overwrite {name at bytes} {
    upvar 1 $name frame
    if {$at + [llength $bytes] > [llength $frame]} { reject "byte $at is beyond the frame" }
    foreach byte $bytes { lset frame $at $byte; incr at }
}
proc hal::checksum {bytes right} {
    set sum 0
    foreach {high low} $bytes { incr sum [expr {$high << 8 | ($low eq "" ? 0 : $low)}] }
    while {$sum >> 16} { set sum [expr {($sum & 0xffff) + ($sum >> 16)}] }
    expr {$sum ^ ($right ? 0xffff : 0x5555)}
}
proc hal::travel {mode n count step} {
    expr {[string match -nocase *idle $mode] ? 0 : ([string match -nocase *decr* $mode] ? -1 : 1) * ($n % $count) * $step}
}

proc hal::mac {stream side n} {
    set count [option $stream num[string toupper $side] 1]
    set moved [travel [option $stream ${side}RepeatCounter idle] $n $count [option $stream ${side}Step 1]]
    bytes [expr {[number [dict get $stream $side]] + $moved}] 6
}

proc hal::dotted {text} { number [format "%02x %02x %02x %02x" {*}[split $text .]] }
proc hal::host {ip side n} {
    set address [dotted [dict get $ip ${side}IpAddr]]
    set mask [dotted [option $ip ${side}IpMask 255.0.0.0]]
    set moved [travel [option $ip ${side}IpAddrMode ipIdle] $n [option $ip ${side}IpAddrRepeatCount 1] 1]
    bytes [expr {$address & $mask | ($address + $moved) & ~$mask}] 4
}

proc hal::tagsOf {config} {
    switch [dict get $config protocol enable802dot1qTag] {
        vlanSingle { list [dict get $config vlan] }
        vlanStacked { dict values [dict get $config stackedVlan] }
    }
}

proc hal::linkHeaders {config n} {
    dict with config {}
    set frame [concat [mac $stream da $n] [mac $stream sa $n]]
    foreach tag [tagsOf $config] {
        dict with tag {}
        incr vlanID [travel [option $tag mode vIdle] $n [option $tag repeat 1] [option $tag step 1]]
        lappend frame {*}[bytes [number [string range $protocolTagId end-3 end]] 2]
        lappend frame {*}[bytes [expr {$userPriority << 13 | ($cfi eq "setCFI") << 12 | $vlanID}] 2]
    }
    if {![flag $protocol enableMPLS]} {
        set types [list ipV4 {08 00} ipV6 {86 DD} mac [dict get $stream frameType]]
        return [concat $frame [unhex [dict get $types [dict get $protocol name]]]]
    }
    if {[option $mpls enableAutomaticallySetLabel true]} { reject "the card would choose the labels" }
    lappend frame 0x88 0x47
    foreach entry [dict values [dict get $mpls labels]] {
        dict with entry {}
        lappend frame {*}[bytes [expr {$label << 12 | $experimentalUse << 9 | [flag $entry bottomOfStack] << 8 | $timeToLive}] 4]
    }
    return $frame
}

proc hal::ipHeader {version ip carried length n} {
    dict with ip {}
    if {$version eq "ipV6"} {
        set header [concat [bytes [expr {6 << 28 | $trafficClass << 20 | $flowLabel}] 4] [bytes [expr {$length - 40}] 2] $carried $hopLimit]
        foreach part [split $sourceAddr:$destAddr :] { lappend header {*}[bytes 0x$part 2] }
        return $header
    }
    set class [lsearch $hal::words(ip,-precedence) $precedence]
    set service [expr {$class << 5 | $delay << 4 | $throughput << 3 | $reliability << 2 | $cost << 1 | $reserved}]
    set fragments [expr {($fragment eq "dont") << 14 | ($lastFragment eq "more") << 13 | $fragmentOffset}]
    concat 0x45 $service [bytes $length 2] [bytes $identifier 2] [bytes $fragments 2] $ttl $carried 0 0 \
        [host $ip source $n] [host $ip dest $n]
}

proc hal::transportHeader {kind settings length} {
    dict with settings {}
    set ports [concat [bytes $sourcePort 2] [bytes $destPort 2]]
    if {$kind eq "udp"} { return [concat $ports [bytes $length 2] [unhex [option $settings checksum {00 00}]]] }
    set flags 0
    foreach name {urgentPointerValid acknowledgeValid pushFunctionValid resetConnection synchronize finished} {
        set flags [expr {$flags << 1 | [flag $settings $name]}]
    }
    concat $ports [bytes $sequenceNumber 4] [bytes $acknowledgementNumber 4] 0x50 $flags [bytes $window 2] 0 0 0 0
}

proc hal::udfBytes {udf n} {
    dict with udf {}
    if {$counterMode eq "udfValueListMode"} { return [unhex [lindex $valueList [expr {$n % [llength $valueList]}]]] }
    if {$counterMode eq "udfRandomMode"} {
        set drawn [expr {($n + 1) * 0x9e3779b97f4a7c15 >> 24}]
        return [bytes [expr {$drawn & ~[number $maskselect] | [number $maskval] & [number $maskselect]}] [expr {$udfSize / 8}]]
    }
    if {$counterMode eq "udfCounterMode"} {
        set moved [expr {($updown eq "dddd" ? -1 : 1) * ($n % $repeat) * $step}]
    } else {
        set held [expr {$n / $innerRepeat}]
        set moved [expr {$held % $innerLoop * $innerStep + $held / $innerLoop % $repeat * $step}]
    }
    if {$udfSize ni {8 16 24 32}} { reject "a UDF cannot have $udfSize bits" }
    bytes [expr {[number $initval] + $moved}] [expr {$udfSize / 8}]
}

proc hal::frame {config n size} {
    dict with config {}
    set frame [linkHeaders $config $n]
    set end [expr {$size - 4}]
    set version [dict get $protocol name]
    set kind ""
    if {$version ne "mac"} {
        set network [llength $frame]
        set settings [dict get $config [string map {ipV4 ip} $version]]
        set carried [string map {ipV4ProtocolUdp 17 ipV4ProtocolTcp 6} [dict get $settings ipProtocol]]
        set length [expr {[flag $settings lengthOverride] ? [dict get $settings totalLength] : $end - $network}]
        lappend frame {*}[ipHeader $version $settings $carried $length $n]
        set transport [llength $frame]
        set kind [option {17 udp 6 tcp} $carried ""]
        if {$kind ne ""} { lappend frame {*}[transportHeader $kind [dict get $config $kind] [expr {$end - $transport}]] }
    }
    if {[flag $protocol enableProtocolPad]} { lappend frame {*}[unhex [dict get $protocolPad dataBytes]] }
    set room [expr {$end - 6 * [flag $stream enableTimestamp] - 2 * [dict exists $config dataIntegrity]}]
    if {[dict exists $config autoDetectInstrumentation]} {
        if {[llength $frame] + 20 > $room} { reject "the automatic instrumentation overlaps" }
    } elseif {[flag $packetGroup insertSignature]} {
        dict with packetGroup {}
        if {[llength $frame] > $sequenceNumberOffset || $sequenceNumberOffset + 4 > $signatureOffset
            || $signatureOffset + 4 > $groupIdOffset || $groupIdOffset + 2 > $room} { reject "the packet group overlaps" }
    }
    set pattern [expr {[dict get $stream patternType] eq "repeat" ? [unhex [dict get $stream pattern]] : $hal::rising}]
    set frame [lrange [concat $frame [lrepeat [expr {$end / [llength $pattern] + 1}] {*}$pattern]] 0 $end-1]

    foreach udf [dict values $udfs] { if {[flag $udf enable]} { overwrite frame [dict get $udf offset] [udfBytes $udf $n] } }
    if {[flag $tableUdf enable]} {
        set rows [dict get $tableUdf rows]
        foreach column [dict get $tableUdf columns] value [lindex $rows [expr {$n % [llength $rows]}]] {
            overwrite frame [dict get $column offset] [unhex $value]
        }
    }

    if {$version eq "ipV4"} {
        set right [expr {[dict get $ip useValidChecksum] eq "ipV4ValidChecksum"}]
        overwrite frame [expr {$network + 10}] [bytes [checksum [lrange $frame $network $transport-1] $right] 2]
    }
    if {$kind ne "" && ![flag [set $kind] enableChecksumOverride]} {
        set addresses [lrange $frame [expr {$network + ($version eq "ipV4" ? 12 : 8)}] $transport-1]
        set segment [lrange $frame $transport [expr {$network + $length - 1}]]
        set covered [concat $addresses 0 $carried [bytes [llength $segment] 2] $segment]
        set right [expr {$kind eq "udp" ? [dict get $udp checksumMode] eq "validChecksum" : [flag $tcp useValidChecksum]}]
        set sum [checksum $covered $right]
        overwrite frame [expr {$transport + ($kind eq "udp" ? 6 : 16)}] [bytes [expr {$sum == 0 && $kind eq "udp" ? 0xffff : $sum}] 2]
    }
    return $frame
}

proc hal::printFrames {config megabits} {
    set stream [dict get $config stream]
    dict with stream {}
    if {$frameSizeType eq "sizeRandom" || $patternType eq "patternTypeRandom"} { reject "random frames cannot be rebuilt" }
    set byteTime [expr {8e-6 / $megabits}]
    set time [expr {[option $stream startTxDelay 0] * ([option $stream startTxDelayUnit 4] == 0 ? 1e-9 : $byteTime)}]
    for {set n 0} {$n < $numFrames * $numBursts} {incr n} {
        if {$frameSizeType eq "sizeIncr"} {
            set framesize [expr {$frameSizeMIN + $n % (($frameSizeMAX - $frameSizeMIN) / $frameSizeStep + 1) * $frameSizeStep}]
        }
        binary scan [binary format c* [frame $config $n $framesize]] H* text
        puts "frame [lindex [dict get $config port] 2] $time $text"
        if {[flag $stream enableIbg] && ($n + 1) % $numFrames == 0} {
            set time [expr {$time + ($framesize + 8) * $byteTime + $ibg * 1e-9}]
            continue
        }
        set time [expr {$time + [switch $rateMode {
            streamRateModeFps { expr {1.0 / $fpsRate} }
            streamRateModeBps { expr {8.0 * $framesize / $bpsRate} }
            streamRateModePercentRate { expr {($framesize + 20) * $byteTime * 100 / $percentPacketRate} }
        }]}]
    }
}

for {set byte 0} {$byte < 256} {incr byte} { lappend hal::rising $byte }
