######### Reading the counters #########

# Adds to a trial what its ports counted: `groups` by packet group and port, and `counted` by port. Adds a fault unless
# the tester sent what was planned, at the planned pace, and gave figures that can be true.
proc readCounters {trial} {
    dict set trial lateness 0
    dict set trial stretches {}
    foreach number [portNumbers] {
        check stat get statAllStats {*}[portAddress $number]
        if {$number in [senders $trial]} { checkPace trial $number [counter stat transmitDuration] }
        set counted [readPort $trial]
        set recognised 0
        set sentWithBadChecksums 0
        set group 0
        foreach stream [dict get $trial streams] {
            set mayBePresent [expr {[dict get $stream grouped] && [dict get $counted frames] > 0}]
            set counters [readGroup $number $group $mayBePresent]
            dict set trial groups $group $number $counters
            incr recognised [dict get $counters totalFrames]
            if {![dict get $stream goodChecksums]} { incr sentWithBadChecksums [dict get $counters totalFrames] }
            set flaw [flawOf $trial $stream $number $counters]
            if {$flaw ne ""} {
                dict lappend trial faults "the counters of [dict get $stream name] on port [portName $number]\
                    cannot be true: $flaw"
            }
            incr group
        }
        set others [expr {[dict get $counted frames] - $recognised}]
        if {$others < 0} {
            dict lappend trial faults "port [portName $number] counted fewer frames than its packet groups did"
        }
        dict set counted recognised $recognised
        excuseChecksums counted $sentWithBadChecksums
        dict set counted unknown [unknownFrames $trial $number $counted]
        dict set trial counted $number $counted
    }
    foreach stream [dict get $trial streams] {
        set id [incr lastId([dict get $stream from])]
        check streamTransmitStats get {*}[portAddress [dict get $stream from]] $id $id
        check streamTransmitStats getGroup 1
        set sent [counter streamTransmitStats framesSent]
        if {$sent != [dict get $stream frames]} {
            dict lappend trial faults "[dict get $stream name] sent $sent of [dict get $stream frames] frames"
        }
    }
    return $trial
}

proc counter {object name} {
    set value [string trim [$object cget -$name]]
    if {![regexp {^(0|-?[1-9]\d*)(?:\.0*)?$} $value -> whole]} { error "the tester gave `$value` as its $name" }
    if {$whole < 0 && ![string match *Latency $name]} { error "the tester counted $whole as its $name" }
    return $whole
}

# Reading a statistic that the card lacks is an error.
proc optionalCounter {object name} {
    if {[catch {$object cget -$name}]} { return 0 }
    counter $object $name
}

proc readPort {trial} {
    set checksumCounters {ipChecksumErrors udpChecksumErrors tcpChecksumErrors}
    foreach name [list fcsErrors fragments undersize oversize userDefinedStat1 userDefinedStat2 {*}$checksumCounters] {
        set $name [optionalCounter stat $name]
    }
    set valid [counter stat framesReceived]
    set counted [dict create valid $valid oversize $oversize malformed [expr {$fcsErrors + $fragments + $undersize}]]
    dict set counted frames [expr {$valid + $oversize}]
    dict set counted linkLocal 0
    if {[dict get $trial unicast]} { dict set counted linkLocal [expr {$userDefinedStat1 + $userDefinedStat2}] }
    # One frame may have both a bad IP checksum and a bad transport checksum.
    set transport [expr {$udpChecksumErrors + $tcpChecksumErrors}]
    dict set counted badChecksums [list [largest $ipChecksumErrors $transport] [plus $ipChecksumErrors $transport]]
    dict set counted checksChecksums 1
    foreach name $checksumCounters { if {[catch {stat cget -$name}]} { dict set counted checksChecksums 0 } }
    dict set counted badPayloads 0
    if {[checksPayloads $trial]} { dict set counted badPayloads [counter stat dataIntegrityErrors] }
    return $counted
}

# So many frames of a port left with a checksum that the spec set. They may account for its checksum errors, but the
# device may as well have mended theirs and spoilt those of other streams.
proc excuseChecksums {countedName frames} {
    upvar 1 $countedName counted
    lassign [dict get $counted badChecksums] least most
    set others [expr {[dict get $counted recognised] - $frames}]
    if {$others == 0} { set least 0 }
    dict set counted badChecksums [list [expr {max(0, $least - $frames)}] [expr {min($most, $others)}]]
}

# Counts the arrivals that no packet group explains. Any of them may be a frame of ours that was cut, fragmented,
# damaged or given another header.
proc unknownFrames {trial number counted} {
    set frames [dict get $counted frames]
    if {[countsJumbosTwice $trial $number $counted]} { set frames [dict get $counted valid] }
    set explained [expr {[dict get $counted recognised] + [dict get $counted linkLocal]}]
    expr {max(0, $frames - $explained) + [dict get $counted malformed]}
}

# Some cards count a jumbo frame both as received and as oversize, and others only as oversize. On those, a leak of as
# many frames as there are jumbo ones gives the same counts, so it must be ruled out.
proc countsJumbosTwice {trial number counted} {
    dict with counted {}
    if {$valid < $recognised + $linkLocal || $valid < $oversize} { return 0 }
    set hasJumbos 0
    set mayLeak {}
    foreach stream [dict get $trial streams] {
        if {[dict get $stream maxSize] > 1518} {
            set hasJumbos 1
        } elseif {$number ni [list [dict get $stream from] {*}[dict get $stream to]]} {
            lappend mayLeak [dict get $stream frames]
        }
    }
    expr {$hasJumbos && $oversize ni [list {*}$mayLeak [plus 0 {*}$mayLeak]]}
}

proc readGroup {number group present} {
    if {$present} {
        check packetGroupStats get {*}[portAddress $number] $group $group
        set present [expr {[counter packetGroupStats numGroups] > 0}]
    }
    if {$present} { check packetGroupStats getGroup 0 }
    foreach name {
        totalFrames totalByteCount smallSequenceError reverseSequenceError minLatency averageLatency maxLatency
    } {
        dict set counters $name 0
        if {$present} { dict set counters $name [counter packetGroupStats $name] }
    }
    # Without these, no outage is known to have ended.
    foreach name {bigSequenceError firstTimeStamp lastTimeStamp} {
        dict set counters $name 0
        if {$present} { dict set counters $name [optionalCounter packetGroupStats $name] }
    }
    return $counters
}

# A port that is slow offers less than the planned rate, and one that is fast more. Neither is the test as written.
proc checkPace {trialName number nanoseconds} {
    upvar 1 $trialName trial
    set end 0
    set lastFrame 0
    set spread 0
    set longestWindow 0
    foreach stream [dict get $trial streams] {
        if {[dict get $stream from] != $number} continue
        set end [largest $end [streamEnd $stream]]
        set longestWindow [largest $longestWindow [dict get $stream window]]
        set lastFrame [largest $lastFrame [dict get $stream lastFrame]]
        # Where each frame's size sets its slot, and the sizes are not known, their sum varies as a random sum does.
        if {[dict get $stream uneven]} {
            set share [fraction [dict get $stream uneven] [expr {isqrt([dict get $stream frames])}]]
            set spread [largest $spread [times [dict get $stream window] $share]]
        }
    }
    set took [fraction $nanoseconds 1000000000]
    set slack [plus $spread [smallest [about lateness] [over $lastFrame 10]] 1/1000000]
    set earliest [minus [times $lastFrame [minus 1 [about rateTolerance]]] $slack]
    set account "it took [decimal $took]s for [decimal $end]s of frames"
    if {[isBelow [plus [slowestEnd $end] $spread] $took]} {
        dict lappend trial faults "port [portName $number] sent more slowly than planned: $account. Turn off flow\
            control on the device, or raise \[tolerance\] in the lab file."
    } elseif {[isBelow $took $earliest]} {
        dict lappend trial faults "port [portName $number] sent faster than planned: $account. Compare its streams in\
            IxExplorer with the script."
    }
    set late [minus [minus $took $end] $spread]
    dict set trial lateness [largest [dict get $trial lateness] $late]
    # The lab's `lateness` may be many times the length of a short send, so that is timed as a burst is.
    if {[isBelow $longestWindow 1/10] && [isStretched $longestWindow $late]} {
        dict lappend trial stretches "port [portName $number] stretched a short send, which lets the device's queues\
            drain: $account. Turn off flow control on the device, or raise `tolerance.burst` in the lab file."
    }
}

proc isStretched {planned late} {
    isBelow [plus [over $planned 10] [about burstTolerance]] $late
}

# Says why one group's counters on one port are impossible, or nothing.
proc flawOf {trial stream number counters} {
    dict with counters {}
    if {$totalFrames == 0} return
    if {$smallSequenceError > $totalFrames || $reverseSequenceError > $totalFrames} {
        return "there are more sequence errors than frames"
    }
    if {$reverseSequenceError == 0 && $totalFrames - $smallSequenceError > [dict get $stream frames]} {
        return "$totalFrames frames of [dict get $stream frames] arrived, and too few of them were repeats"
    }
    # A frame that changed its length has other bytes where its timestamp was.
    if {![dict get $stream timed] || [sizeChange $stream $counters] ne "none"} return
    if {$minLatency > $averageLatency || $averageLatency > $maxLatency} {
        return "the mean latency is not between the least and the greatest"
    }
    set clocks "The ports need one clock: chain their chassis, or use ports of one."
    if {[isBelow $minLatency [over [times 64 8 1000000000] [portSpeed $number]]]} {
        return "a latency of ${minLatency}ns is less than the shortest frame takes to arrive. $clocks"
    }
    if {[isBelow [times [plus [dict get $trial took] 1] 1000000000] $maxLatency]} {
        return "a latency of ${maxLatency}ns is longer than the trial. $clocks"
    }
}

# Gives `shorter`, `longer` or `none`, from the bytes that arrived. A card that counts no bytes gives `none`.
proc sizeChange {stream counters} {
    dict with counters {}
    if {$totalByteCount == 0 || [about autoDetect]} { return none }
    if {$totalByteCount < $totalFrames * [dict get $stream minSize]} { return shorter }
    if {$totalByteCount > $totalFrames * [dict get $stream maxSize]} { return longer }
    return none
}
