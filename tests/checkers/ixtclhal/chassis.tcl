# A strict stand-in for IxTclHal. It knows only the words in words.txt, insists on ScriptGen's order, and opens no
# socket. Port 2 of a card hears all the others, and port 1 hears port 2.
#
# IX_FAULTS is a dictionary. The first packet group suffers: lost, duplicates, reversed, unsent, astray. The chassis:
# latency (ns), duration (ns), udfs, refuse (a pattern of calls that return 1).
# With IX_FRAMES set, each frame is printed as "frame PORT SECONDS HEX".
package provide IxTclHal 9.10

namespace eval hal {
    variable here [file dirname [info script]]
    variable faults [dict merge {lost 0 duplicates 0 reversed 0 unsent 0 astray 0 latency 5000 duration 1 udfs 4 refuse ""} \
        [expr {[info exists ::env(IX_FAULTS)] ? $::env(IX_FAULTS) : ""}]]
    variable written {} done {} owned {} streams {} udfs {} stack {} rank 0 receivers {} speeds {}
}
source [file join $hal::here frames.tcl]
lassign {64 4096 1001 1002 1003} portRxSequenceChecking portRxModeWidePacketGroup portFeatureUdf5 portFeatureTableUdf \
    portFeatureRandomFrameSizeWeightedPair

# A script could catch an error, so a misuse ends the process.
proc hal::reject {why} { puts stderr "REJECTED: $why"; ::realExit 9 }
rename exit realExit
proc exit {code} {
    if {[llength $hal::owned]} { hal::reject "ports are still owned: $hal::owned" }
    if {"ixStartTransmit" in $hal::done && "ixStopTransmit" ni $hal::done} { hal::reject "transmit was not stopped" }
    realExit $code
}
proc unknown {args} { hal::reject "no such command: $args" }
# Time passes at once here.
proc after {milliseconds} {}

apply {{} {
    set file [open [file join $hal::here words.txt]]
    foreach line [split [string trim [read $file]] \n] {
        foreach word [lassign $line command] {
            lassign [split $word =] name values
            set hal::words($command,$name) [split $values ,]
        }
        set hal::scratch($command) {}
        interp alias {} ::$command {} hal::call $command
    }
    close $file
}}

proc hal::fault {name} { dict get $hal::faults $name }
proc hal::needs {args} { foreach step $args { if {$step ni $hal::done} { reject "$step must come first" } } }
proc hal::own {address} { if {$address ni $hal::owned} { reject "port $address is not ours" }; return $address }

proc hal::call {command args} {
    if {[string match [fault refuse] "$command $args"]} { return 1 }
    if {$command eq "isUNIX"} { return 1 }
    if {[string match ix* $command]} { procedure $command {*}$args; return 0 }
    variable words; variable scratch
    set rest [lassign $args verb]
    if {![info exists words($command,$verb)]} { reject "$command has no $verb" }
    if {$verb in {config cget}} {
        lassign $rest option value
        if {![info exists words($command,$option)]} { reject "$command has no $option" }
        set name [string range $option 1 end]
        if {$verb eq "cget"} { return [dict get $scratch($command) $name] }
        if {[llength $rest] != 2} { reject "$command $args needs one value" }
        if {[llength $words($command,$option)] && $value ni $words($command,$option)} { reject "$option cannot be $value" }
        dict set scratch($command) $name $value
        return
    }
    if {$verb eq "setDefault"} { set scratch($command) {}; return }
    return [act $command $verb $rest]
}

proc hal::procedure {name args} {
    variable owned
    set before {
        ixConnectToChassis ixConnectToTclServer  ixLogin ixConnectToChassis  ixTakeOwnership ixLogin
        ixCheckLinkState ixWritePortsToHardware  ixWriteConfigToHardware ixCheckLinkState
        ixClearStats ixWriteConfigToHardware  ixStartPacketGroups {ixClearPacketGroups ixClearTimeStamp}
        ixStartTransmit {ixClearStats ixClearPerStreamTxStats ixStartPacketGroups}
        ixCheckTransmitDone ixStartTransmit  ixStopPacketGroups ixCheckTransmitDone
    }
    if {[dict exists $before $name]} { needs {*}[dict get $before $name] }
    switch -glob $name {
        ixTakeOwnership {
            if {[llength $args] != 1} { reject "ports were taken by force" }
            lappend owned {*}[lindex $args 0]
        }
        ixClearOwnership {
            if {"ixLogout" in $hal::done || [llength $args] != 1} { reject "ports were released wrongly" }
            foreach port [lindex $args 0] { set owned [lsearch -all -inline -not -exact $owned [own $port]] }
        }
        *onnect* - ixLog* {}
        default { foreach port [uplevel 2 [list set [lindex $args 0]]] { own $port } }
    }
    if {$name eq "ixWriteConfigToHardware"} { set hal::written $hal::streams }
    if {$name eq "ixStartTransmit"} { transmit [uplevel 2 [list set [lindex $args 0]]] }
    lappend hal::done $name
}

# Within a stream, objects are set in this order.
proc hal::inTurn {command} {
    set turn [lsearch {ip ipV6 udp tcp vlan stackedVlan mpls protocolPad udf tableUdf weightedRandomFramesize stream} $command]
    if {$hal::stack eq "" || $turn < $hal::rank} { reject "$command set is out of order" }
    set hal::rank $turn
}

proc hal::act {command verb rest} {
    variable scratch; variable stack; variable streams; variable udfs
    set port [lrange $rest 0 2]
    set first [lindex $rest 0]
    switch -glob "$command $verb" {
        "chassis get" { needs ixConnectToChassis; set scratch(chassis) {id 1} }
        "port setFactoryDefaults" { own $port; set scratch(port) {} }
        "port set" { dict set hal::speeds [own $port] [dict get $scratch(port) speed] }
        "port isValidFeature" { own $port; return [expr {[lindex $rest 3] != $::portFeatureUdf5 || [fault udfs] > 4}] }
        "port getFeature" { return "maximumUdfCount [fault udfs]" }
        "port resetStreamProtocolStack" { needs ixCheckLinkState; set stack [dict create port [own $port]]; set hal::rank 0 }
        "port reset" - "streamRegion *" { needs ixCheckLinkState; own $port }
        "packetGroup setRx" {
            if {"ixWritePortsToHardware" in $hal::done} { reject "setRx came after the ports were written" }
            dict set hal::receivers [own $port] $scratch(packetGroup)
        }
        "packetGroup setTx" {
            if {![dict exists $streams $rest]} { reject "setTx came before its stream" }
            dict set streams $rest packetGroup $scratch(packetGroup)
        }
        "ipV6 clearAllExtensionHeaders" { dict unset scratch(ipV6) ipProtocol }
        "ipV6 addExtensionHeader" { dict set scratch(ipV6) ipProtocol $first }
        "stackedVlan setVlan" { dict set scratch(stackedVlan) $first $scratch(vlan) }
        "stackedVlan addVlan" { dict set scratch(stackedVlan) [expr {[dict size $scratch(stackedVlan)] + 1}] $scratch(vlan) }
        "mplsLabel set" { dict set scratch(mpls) labels $first $scratch(mplsLabel) }
        "tableUdf clearColumns" { dict unset scratch(tableUdf) columns }
        "tableUdf addColumn" { dict lappend scratch(tableUdf) columns $scratch(tableUdfColumn) }
        "tableUdf addRow" { dict lappend scratch(tableUdf) rows $first }
        "weightedRandomFramesize addPair" { dict lappend scratch($command) pairs $rest }
        "udf set" {
            if {$first < 1 || $first > [fault udfs]} { reject "there is no UDF $first" }
            if {$scratch(udf) eq ""} { dict unset udfs $first } else { inTurn udf; dict set udfs $first $scratch(udf) }
        }
        "stream set" {
            inTurn stream
            set id [lindex $rest 3]
            if {$port ne [dict get $stack port] || $id > 1 && ![dict exists $streams "$port [expr {$id - 1}]"]} {
                reject "stream $rest is out of order"
            }
            dict set streams $rest [dict merge $stack [list stream $scratch(stream) protocol $scratch(protocol) udfs $udfs]]
            set stack {}
        }
        "* set" { inTurn $command; own $port; dict set stack $command $scratch($command) }
        "stat getLineSpeed" { return [dict get $hal::speeds $port] }
        default { needs ixStopPacketGroups; report $command $verb $rest }
    }
    return 0
}

proc hal::transmit {ports} {
    variable arrived; variable heard; variable sent
    dict for {key config} $hal::written {
        set from [dict get $config port]
        if {$from ni $ports} continue
        if {[info exists ::env(IX_FRAMES)]} { printFrames $config [dict get $hal::speeds $from] }
        set group [option [dict get $config packetGroup] groupId -1]
        foreach name {lost duplicates reversed unsent astray} { set $name [expr {$group == 0 ? [fault $name] : 0}] }
        if {$group < 0 && [lrange $key 2 3] eq "1 1"} { set lost [fault lost] }
        set sent($key) [expr {[dict get $config stream numFrames] * [dict get $config stream numBursts] - $unsent}]
        set to [lreplace $from 2 2 [expr {[lindex $from 2] == 2 ? 1 : 2}]]
        foreach {port frames} [list $to [expr {$sent($key) - $lost + $duplicates}] $from $astray] {
            incr heard($port) $frames
            if {$group < 0 || $frames == 0 || ![dict exists $hal::receivers $port]} continue
            foreach name {signature signatureOffset groupIdOffset sequenceNumberOffset} {
                if {[dict get $config packetGroup $name] ne [dict get $hal::receivers $port $name]} { reject "$name differs" }
            }
            set latency [fault latency]
            set arrived($port,$group) [list totalFrames $frames smallSequenceError $duplicates reverseSequenceError $reversed \
                minLatency [expr {$latency - 1000}] averageLatency $latency maxLatency [expr {$latency + 1000}]]
        }
    }
}

proc hal::report {command verb rest} {
    variable scratch; variable arrived; variable heard; variable fetched
    switch "$command $verb" {
        "stat get" {
            set scratch(stat) [list framesReceived [incr heard([own [lrange $rest 1 3]]) 0] transmitDuration [fault duration]]
        }
        "streamTransmitStats get" { set fetched [dict create 1 [list framesSent $hal::sent([lrange $rest 0 3])]] }
        "packetGroupStats get" {
            set key [own [lrange $rest 0 2]],[lindex $rest 3]
            set fetched [expr {[info exists arrived($key)] ? [dict create 0 $arrived($key)] : ""}]
            set scratch($command) [list numGroups [dict size $fetched]]
        }
        default { set scratch($command) [dict get $fetched $rest] }
    }
}
