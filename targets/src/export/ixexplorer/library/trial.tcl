######### Sending a trial #########
# A trial is a dictionary whose `streams` are the plans of what it sends. A stream's place in that list is its packet
# group. Times are in seconds, on the trial's clock.

# Each stream's plan, by the number that the script gave it. Its `body` holds the IxTclHal commands.
variable streams {}
# Whether a port may be sending.
variable sending 0

proc defineStream {number plan body} {
    variable streams
    set defaults {
        shared 0 start 0 grouped 1 timed 1 goodChecksums 1 resized 0 uneven 0 udfs 0 gateway "" vlans "" step "" bytes ""
    }
    dict set streams $number [dict merge $defaults $plan [list body $body]]
}

proc plansOf {numbers} {
    set plans {}
    foreach number $numbers { lappend plans [dict get $::trafspec::streams $number] }
    return $plans
}

# Gives the trial that the script wrote out, with a plan in place of each stream's number.
proc withPlans {trial} { dict replace $trial streams [plansOf [dict get $trial streams]] }

proc senders {trial} {
    set numbers {}
    foreach stream [dict get $trial streams] { lappend numbers [dict get $stream from] }
    lsort -integer -unique $numbers
}

proc streamEnd {stream} { plus [dict get $stream start] [dict get $stream window] }

proc trialEnd {trial} {
    set end 0
    foreach stream [dict get $trial streams] { set end [largest $end [streamEnd $stream]] }
    return $end
}

# These two clear what an earlier stream left in the scratch objects.
proc noTableUdf {chassis card port} {
    if {![port isValidFeature $chassis $card $port $::portFeatureTableUdf]} return
    tableUdf setDefault
    tableUdf clearColumns
    check tableUdf set $chassis $card $port
}

proc noSizeWeights {chassis card port} {
    if {![port isValidFeature $chassis $card $port $::portFeatureRandomFrameSizeWeightedPair]} return
    weightedRandomFramesize setDefault
    check weightedRandomFramesize set $chassis $card $port
}

# Replaces the streams of every port, and leaves the links and the protocol servers as they are.
proc loadTrial {trial} {
    # Asking for a gateway uses scratch objects too, so it must not come in the middle of a stream.
    foreach stream [dict get $trial streams] { destinationOf $stream }
    foreach number [portNumbers] {
        usePort $number
        check port reset $chassis $card $port
        configureReceiver $number $trial
        if {$number ni [senders $trial]} continue
        check streamRegion get $chassis $card $port
        check streamRegion enableGenerateWarningList $chassis $card $port 0
        set id 0
        set group 0
        foreach stream [dict get $trial streams] {
            if {[dict get $stream from] == $number} { loadStream $trial $stream [incr id] $group }
            incr group
        }
        # This call gives each stream's warnings, and no status.
        foreach warnings [streamRegion generateWarningList $chassis $card $port] {
            if {[regexp {[[:alpha:]]} $warnings]} { addNote "port [portName $number] warns: $warnings" }
        }
    }
    onPorts ixWriteConfigToHardware [portNumbers] -noProtocolServer
}

proc destinationOf {stream} {
    if {[dict get $stream gateway] eq ""} { return "" }
    gatewayMac [dict get $stream from] [dict get $stream vlans] [dict get $stream gateway]
}

proc placeGroup {trial} {
    packetGroup setDefault
    if {[about autoDetect]} return
    set offset [dict get $trial groupOffset]
    packetGroup config -sequenceNumberOffset $offset
    packetGroup config -signatureOffset      [expr {$offset + 4}]
    packetGroup config -signature            {08 71 18 05}
    packetGroup config -groupIdOffset        [expr {$offset + 8}]
}

# The check of the payload shares the packet group's signature.
proc placeDataIntegrity {trial} {
    dataIntegrity setDefault
    dataIntegrity config -enableTimeStamp true
    if {[about autoDetect]} return
    dataIntegrity config -signatureOffset [expr {[dict get $trial groupOffset] + 4}]
    dataIntegrity config -signature       {08 71 18 05}
}

proc checksPayloads {trial} {
    foreach settings [dict values $::trafspec::ports] { if {![dict get $settings checksPayloads]} { return 0 } }
    dict get $trial dataIntegrity
}

proc configureReceiver {number trial} {
    usePort $number
    placeGroup $trial
    packetGroup config -latencyControl         firstInLastOut
    packetGroup config -sequenceCheckingMode   seqThreshold
    packetGroup config -sequenceErrorThreshold 1
    check packetGroup setRx $chassis $card $port
    if {[checksPayloads $trial]} {
        placeDataIntegrity $trial
        check dataIntegrity setRx $chassis $card $port
    }
    if {[about autoDetect]} {
        autoDetectInstrumentation setDefault
        autoDetectInstrumentation config -startOfScan 0
        check autoDetectInstrumentation setRx $chassis $card $port
    }
}

proc loadStream {trial stream id group} {
    usePort [dict get $stream from]
    check port resetStreamProtocolStack $chassis $card $port
    set body [list {chassis card port gatewayMac} [dict get $stream body] ::trafspec]
    apply $body $chassis $card $port [destinationOf $stream]
    # A procedure chooses the rate and the count of each trial.
    if {[dict exists $stream pace]} {
        foreach {option value} [dict get $stream pace] { stream config $option $value }
    }
    check stream set $chassis $card $port $id

    # A UDF would stay set for the streams that follow.
    udf setDefault
    for {set udf 1} {$udf <= [dict get $stream udfs]} {incr udf} { check udf set $udf }

    set grouped [dict get $stream grouped]
    packetGroup setDefault
    if {$grouped} {
        placeGroup $trial
        packetGroup config -insertSignature         true
        packetGroup config -insertSequenceSignature true
        packetGroup config -groupId                 $group
        # The card builds the sequence number from this scratch object, whose default does not count.
        udf config -continuousCount true
    }
    check packetGroup setTx $chassis $card $port $id
    if {$grouped && [checksPayloads $trial]} {
        placeDataIntegrity $trial
        dataIntegrity config -insertSignature true
        check dataIntegrity setTx $chassis $card $port $id
    }
    if {$grouped && [about autoDetect]} {
        autoDetectInstrumentation setDefault
        autoDetectInstrumentation config -enableTxAutomaticInstrumentation true
        check autoDetectInstrumentation setTx $chassis $card $port $id
    }
}

# Loads, sends and settles a trial. Gives the trial with its counters, and with any `faults` of the tester.
proc runTrial {trial} {
    variable sending
    stopIfInterrupted
    loadTrial $trial
    onPorts ixClearStats [portNumbers]
    onPorts ixClearPerStreamTxStats [senders $trial]
    onPorts ixClearPacketGroups [portNumbers]
    onPorts ixClearTimeStamp [portNumbers]
    onPorts ixStartPacketGroups [portNumbers]
    stopIfInterrupted
    set sending 1
    onPorts ixStartTransmit [senders $trial]
    startClock
    set end [trialEnd $trial]
    set turns [turnsOf $trial]
    set faults {}
    variable firstTurns {}
    if {[llength $turns]} { waitForFirstFrame $trial }
    foreach turn $turns {
        if {[isBelow [lindex $turn 0] $end]} { lappend faults {*}[takeTurn $trial {*}$turn] }
    }

    # In the first second after the start, a port may say that it is idle although it has not begun.
    waitUntil [largest $end 1]
    set deadline [plus [largest [slowestEnd $end] [elapsed]] 2]
    while {[isSending $trial] && [isBelow [elapsed] $deadline]} { waitUntil [plus [elapsed] 1/20] }
    stopTraffic
    set settled [plus [elapsed] [dict get $trial settle]]
    foreach turn $turns {
        if {![isBelow [lindex $turn 0] $end]} { lappend faults {*}[takeTurn $trial {*}$turn] }
    }
    waitUntil $settled
    onPorts ixStopPacketGroups [portNumbers]
    # The statistics lag by up to 400ms.
    waitUntil [plus [elapsed] 1/2]
    # A port without a link sees no frames, so it would pass any criterion on leaks.
    set portList [portAddresses [portNumbers]]
    if {[ixCheckLinkState portList] != 0} { lappend faults "a port lost its link during the trial; check the cables" }
    readCounters [dict replace $trial faults $faults firstTurns $firstTurns took [elapsed]]
}

proc stopTraffic {} {
    variable sending
    if {!$sending} return
    onPorts ixStopTransmit [portNumbers]
    set sending 0
}

proc isSending {trial} {
    foreach number [senders $trial] { if {[stat getTransmitState {*}[portAddress $number]] != 0} { return 1 } }
    return 0
}

proc slowestEnd {end} { plus [times $end [plus 1 [about rateTolerance]]] [about lateness] }

# The trial's clock runs on by at least what was waited for, so every loop ends whatever the host's clock does.
proc startClock {} {
    variable started [clock milliseconds]
    variable waited 0
}

proc elapsed {} { largest $::trafspec::waited [fraction [expr {[clock milliseconds] - $::trafspec::started}] 1000] }

proc waitUntil {time} {
    variable waited
    set now [elapsed]
    sleep [minus $time $now]
    set waited [largest $now $time]
}

# The ports begin some time after they are told to, and timed actions count from when they do.
proc waitForFirstFrame {trial} {
    while {![isSending $trial] && [isBelow [elapsed] 2]} { waitUntil [plus [elapsed] 1/200] }
    startClock
}

# Gives the time and the name of each turn of the timed actions, in order.
proc turnsOf {trial} {
    if {[skipsActions]} { return {} }
    set end [trialEnd $trial]
    set turns {}
    foreach {name due every} [dict get $trial actions] {
        lappend turns [list $due $name]
        while {$every ne "" && [isBelow [set due [plus $due $every]] $end]} { lappend turns [list $due $name] }
    }
    inOrderOfTime $turns
}

# Gives a list of faults. An action that comes when no frame can meet it would pass any device.
proc takeTurn {trial due name} {
    set missed "the action `$name` was due at [decimal $due]s, but the"
    set end [trialEnd $trial]
    if {[isBelow [plus $end [dict get $trial settle]] $due]} { return [list "$missed trial ended first"] }
    waitUntil $due
    if {[isBelow $due $end] && ![isSending $trial]} { return [list "$missed traffic ended first"] }
    runAction $name
    variable firstTurns
    if {![dict exists $firstTurns $name]} { dict set firstTurns $name [list $due [elapsed]] }
    return {}
}

# A command may take effect only as it ends. Traffic that was to go on beyond the start of an action, and sent no frame
# after its end, may never have met it. Gives a reason for each such action, of these groups at one port or at `any`.
proc actionsUnmetBy {trial groups at} {
    if {![dict size [dict get $trial firstTurns]]} return
    # A flow lasts until its last step.
    set lastStreams {}
    foreach group $groups {
        set stream [lindex [dict get $trial streams] $group]
        if {$at ne "any" && [llength [dict get $stream to]] && $at ni [dict get $stream to]} continue
        dict set lastStreams [dict get $stream traffic] $stream
    }
    set reasons {}
    dict for {name turn} [dict get $trial firstTurns] {
        lassign $turn due ended
        foreach stream [dict values $lastStreams] {
            if {[isBelow $due [streamEnd $stream]] && [isBelow [dict get $stream lastFrame] $ended]} {
                lappend reasons "the action `$name` ended at [decimal $ended]s, after the last frame of\
                    [dict get $stream name], which may never have met it; send that for longer"
            }
        }
    }
    return $reasons
}
