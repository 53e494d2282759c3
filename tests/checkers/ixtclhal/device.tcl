# The device between the stand-in's ports, and what the ports count. It works with whole streams, not with frames.

namespace eval hal {
    # By port, when it begins and ends. A port stays here until it is stopped.
    variable sending {}
    variable lastEnd 0
    # A port begins so many seconds after it is told to.
    variable startDelay 0.3
    # The counters of the last trial: by port, by port and stream, and by port and packet group.
    variable portStats {} streamStats {} groupStats {}
}

proc hal::isSending {port} {
    if {![dict exists $hal::sending $port]} { return 0 }
    lassign [dict get $hal::sending $port] begin end
    expr {$begin <= [now] && [now] < $end}
}

proc hal::stop {port} {
    if {![dict exists $hal::sending $port]} return
    lassign [dict get $hal::sending $port] begin end
    dict unset hal::sending $port
    if {[now] >= $end} return
    set hal::lastEnd [expr {min($hal::lastEnd, [now])}]
    set share [expr {max(0, [now] - $begin) / ($end - $begin)}]
    dict set hal::portStats $port transmitDuration [expr {wide(($end - $begin) * $share * 1e9)}]
    dict for {id sent} [dict get $hal::streamStats $port] { dict set hal::streamStats $port $id [expr {wide($sent * $share)}] }
}

proc hal::meanSize {config} {
    dict with config {}
    if {[dict get $stream frameSizeType] eq "sizeFixed"} { return [dict get $stream framesize] }
    if {![dict exists $weightedRandomFramesize pairs]} {
        return [expr {([dict get $stream frameSizeMIN] + [dict get $stream frameSizeMAX]) / 2.0}]
    }
    foreach pair [dict get $weightedRandomFramesize pairs] {
        lassign $pair size weight
        incr bytes [expr {$size * $weight}]
        incr weights $weight
    }
    expr {double($bytes) / $weights}
}

proc hal::totalBytes {config frames} {
    set stream [dict get $config stream]
    dict with stream {}
    if {$frameSizeType ne "sizeIncr"} { return [expr {wide([meanSize $config] * $frames)}] }
    set round [expr {($frameSizeMAX - $frameSizeMIN) / $frameSizeStep + 1}]
    set rest [expr {$frames % $round}]
    expr {$frames * $frameSizeMIN + $frameSizeStep * ($frames / $round * $round * ($round - 1) + $rest * ($rest - 1)) / 2}
}

# Gives when a stream's first frame leaves, and when its last slot ends.
proc hal::span {config} {
    set stream [dict get $config stream]
    dict with stream {}
    set frames [expr {$numFrames * $numBursts}]
    set bytes [totalBytes $config $frames]
    set byteTime [expr {8e-6 / [speed [dict get $config port]]}]
    set seconds [switch $rateMode {
        streamRateModeFps { expr {double($frames) / $fpsRate} }
        streamRateModeBps { expr {8.0 * $bytes / $bpsRate} }
        streamRateModePercentRate { expr {($bytes + 20 * $frames) * $byteTime * 100 / $percentPacketRate} }
    }]
    if {[flag $stream enableIbg]} { set seconds [expr {$seconds + ($numBursts - 1) * $ibg * 1e-9}] }
    set start [expr {[option $stream startTxDelay 0] * 1e-9}]
    list $start [expr {$start + $seconds}]
}

proc hal::receiver {from} {
    lreplace $from 2 2 [option [fault routes] [lindex $from 2] [expr {[lindex $from 2] == 2 ? 1 : 2}]]
}

proc hal::transmit {ports} {
    variable portStats {} streamStats {} groupStats {}
    set offered {}
    foreach port $hal::owned {
        if {[dict get $hal::written $port] ne [dict get $hal::cached $port]} { reject "port $port was changed and not written" }
        count $port framesReceived [expr {[fault chatter] + [fault linkLocal]}]
        if {[dict get $hal::written $port filter userDefinedStat1DA] eq "addr1"} { count $port userDefinedStat1 [fault linkLocal] }
    }
    foreach port $ports {
        set end 0
        dict for {id config} [dict get $hal::written $port streams] {
            if {[info exists ::env(IX_FRAMES)]} { printFrames $config [speed $port] }
            set sent [expr {[dict get $config stream numFrames] * [dict get $config stream numBursts]}]
            if {$id == 1} { incr sent [expr {-[fault unsent]}] }
            dict set streamStats $port $id $sent
            set end [expr {max($end, [lindex [span $config] 1])}]
            set suffers [expr {$id == 1 && [lindex $port 2] == 1}]
            if {[llength [fault victims]]} { set suffers [expr {[dict get $config stream name] in [fault victims]}] }
            if {[accepts $config]} { lappend offered $config $sent $suffers }
        }
        set took($port) [expr {$end * [option [fault pace] [lindex $port 2] 1]}]
        dict set portStats $port transmitDuration [expr {wide($took($port) * 1e9)}]
    }
    set share [forwardedShare $offered]
    foreach {config sent suffers} $offered {
        deliver $config $sent [expr {wide(ceil($sent * $share - 1e-6))}] $suffers
    }
    variable started [now]
    set begin [expr {$started + $hal::startDelay}]
    foreach port $ports {
        dict set hal::sending $port [list $begin [expr {$begin + $took($port)}]]
        set hal::lastEnd [expr {max($hal::lastEnd, $begin + $took($port))}]
    }
}

proc hal::accepts {config} {
    expr {[dict get $config stream name] ni [fault deny] && (![llength [fault gateways]] || [routes $config])}
}

# The device forwards at its limit for as long as frames come, and then empties the buffer of each port that they go to.
proc hal::forwardedShare {offered} {
    if {[fault forwarding] == 0 || ![llength $offered]} { return 1 }
    set seconds 0
    foreach {config sent suffers} $offered {
        incr frames $sent
        set seconds [expr {max($seconds, [lindex [span $config] 1])}]
        dict set buffers [receiver [dict get $config port]] [expr {int([fault buffer] / [meanSize $config])}]
    }
    expr {min(1, double([fault forwarding] * $seconds + [tcl::mathop::+ {*}[dict values $buffers]]) / $frames)}
}

proc hal::deliver {config sent forwarded suffers} {
    foreach name {lost dies duplicates reversed astray cut disguised damaged badChecksum} {
        set $name [expr {$suffers ? [fault $name] : 0}]
    }
    if {$suffers && [fault onlyFirst] > 0} { incr dies [expr {max(0, $forwarded - [fault onlyFirst])}] }
    set from [dict get $config port]
    set to [receiver $from]
    set frames [expr {$forwarded - $lost - $dies + $duplicates - $disguised}]
    lassign [span $config] start end
    set last [expr {$start + ($end - $start) * ($sent - $dies - 1) / max($sent, 1)}]
    if {$frames == 1} { set last $start }
    set sequence [list smallSequenceError $duplicates reverseSequenceError $reversed \
        bigSequenceError [expr {$sent - $forwarded + ($lost + $disguised > 0) + 2 * $reversed}] \
        firstTimeStamp [expr {wide(($hal::startDelay + $start) * 1e9) + [fault latency]}] \
        lastTimeStamp [expr {wide(($hal::startDelay + $last) * 1e9) + [fault latency]}]]
    count $to framesReceived $disguised
    count $to ipChecksumErrors $badChecksum
    if {[arrive $config $to $frames $sequence $cut]
        && [dict exists $config dataIntegrity]} {
        if {!([dict get $hal::written $to port receiveMode] & $::portRxDataIntegrity)
            || [dict remove [dict get $config dataIntegrity] insertSignature] ne [dict get $hal::written $to dataIntegrity]} {
            reject "the receiver does not check the data integrity that the stream has"
        }
        count $to dataIntegrityErrors [expr {$damaged + $cut}]
    }
    arrive $config $from $astray {} 0
    foreach port $hal::owned {
        if {[fault floods] && $port ni [list $from $to]} { arrive $config $port $frames $sequence 0 }
    }
}

# A packet group counts only until it is stopped. The frames of a stream arrive evenly.
proc hal::forgetLateFrames {} {
    set stopped [expr {([now] - $hal::started) * 1e9}]
    dict for {port groups} $hal::groupStats {
        dict for {group counters} $groups {
            if {[option $counters lastTimeStamp 0] <= $stopped} continue
            dict with counters {}
            set share [expr {max(0, $stopped - $firstTimeStamp) / max(1, $lastTimeStamp - $firstTimeStamp)}]
            set frames [expr {wide($totalFrames * $share)}]
            dict set hal::groupStats $port $group totalFrames $frames
            dict set hal::groupStats $port $group totalByteCount [expr {$totalByteCount * $frames / $totalFrames}]
        }
    }
}

proc hal::count {port name frames} {
    dict set hal::portStats $port $name [expr {[option [option $hal::portStats $port {}] $name 0] + $frames}]
}

# Counts a stream's frames on a port, and gives whether the port finds their packet group.
proc hal::arrive {config port frames errors cut} {
    set isJumbo [expr {[meanSize $config] > 1518}]
    if {$isJumbo} { count $port oversize $frames }
    if {!$isJumbo || [fault receivesJumbos]} { count $port framesReceived $frames }
    set group [dict get $config packetGroup]
    if {$frames == 0 || ![flag $group insertSignature] || $port ni $hal::owned} { return 0 }
    set receiver [dict get $hal::written $port]
    set searches [flag [dict get $receiver port] enableAutoDetectInstrumentation]
    if {$searches != [dict exists $config autoDetectInstrumentation] || $searches != [dict exists $receiver autoDetectInstrumentation]} {
        reject "only one side has automatic instrumentation"
    }
    foreach name {signature signatureOffset groupIdOffset sequenceNumberOffset} {
        if {[option $group $name ""] ne [option [dict get $receiver packetGroup] $name ""]} { reject "$name differs" }
    }
    if {[fault tags] && !$searches} { return 0 }
    set latency [fault latency]
    set bytes [expr {[totalBytes $config $frames] + 4 * $frames * [fault tags] - 8 * $cut}]
    set spread [expr {$frames > 1 ? 1000 : 0}]
    set counters [list totalFrames $frames totalByteCount $bytes smallSequenceError 0 reverseSequenceError 0 \
        minLatency [expr {$latency - $spread}] averageLatency $latency maxLatency [expr {$latency + $spread}]]
    dict set hal::groupStats $port [dict get $group groupId] [dict merge $counters $errors]
    return 1
}

proc hal::report {command verb rest} {
    variable scratch; variable fetched
    if {[now] < $hal::lastEnd + 0.4} { reject "the statistics were read before they had settled" }
    lassign [lrange $rest 3 4] first last
    switch "$command $verb" {
        "stat get" {
            set zeros {fcsErrors 0 fragments 0 undersize 0 userDefinedStat1 0 userDefinedStat2 0 dataIntegrityErrors 0}
            lappend zeros ipChecksumErrors 0 udpChecksumErrors 0 tcpChecksumErrors 0
            set scratch(stat) [dict merge $zeros [dict get $hal::portStats [own [lrange $rest 1 3]]]]
            set scratch(stat) [dict remove $scratch(stat) {*}[fault lacks]]
        }
        "streamTransmitStats get" {
            set fetched [dict create 1 [list framesSent [dict get $hal::streamStats [own [lrange $rest 0 2]] $first]]]
        }
        "packetGroupStats get" {
            set fetched {}
            if {[dict exists $hal::groupStats [own [lrange $rest 0 2]] $first]} {
                set fetched [dict create 0 [dict get $hal::groupStats [lrange $rest 0 2] $first]]
            }
            set scratch($command) [list numGroups [dict size $fetched]]
        }
        default { set scratch($command) [dict get $fetched $rest] }
    }
}
