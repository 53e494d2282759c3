# A strict stand-in for IxTclHal. It knows only the words in words.txt and protocol-words.txt, insists on ScriptGen's
# order and on the waits that Ixia's guide asks for, and opens no socket. device.tcl has the device and the counters.
#
# IX_FAULTS is a dictionary that changes the settings below. With IX_FRAMES set, each frame is printed as
# "frame PORT SECONDS HEX", and with IX_CALLS each call of a procedure as "call NAME PORTS".
package provide IxTclHal 9.10

namespace eval hal {
    variable here [file dirname [info script]]
    variable faults {}
    foreach {name default meaning} {
        udfs 4          "how many UDFs a port has"
        lacks {}        "the features and statistics that the ports do not have"
        refuse ""       "a pattern of calls that return 1"
        speed 1000      "the Mbit/s of a port whose speed was not written"
        warning ""      "what the card says of each stream"
        unsent 0        "frames of a port's first stream that are not sent"
        pace {}         "by port, the time that it takes as a multiple of the plan"
        report {}       "counters that have this value, whatever happened"
        receivesJumbos 1 "whether a jumbo frame counts as received, as well as oversize"
        linkDown 0      "whether a link goes down once the ports have sent"
        signal ""       "a signal that this process gets while the ports send"

        routes {}       "by port, where its frames go; otherwise port 2 hears all others, and port 1 hears port 2"
        deny {}         "the names of streams that the device drops"
        latency 5000    "the mean, in nanoseconds"
        forwarding 0    "the frames a second that the device takes in all, if it has a limit"
        buffer 0        "the bytes that can wait for each port"
        gateways {}     "the device's addresses; with any, it takes only frames for its MAC"
        resolves 0      "whether it delivers only to hosts that the receiving port answers for"
        tags 0          "whether it adds a VLAN tag, which moves all that follows"
        floods 0        "whether every frame also goes to every other port"
        chatter 0       "frames of its own on each port"
        linkLocal 0     "frames of its own to link-local groups, on each port"

        victims {}      "the names of the streams whose frames the following count; by default, port 1's first"
        lost 0          "frames in a row, in the middle"
        dies 0          "frames at the end"
        onlyFirst 0     "if set, all frames after so many are lost, as if their routes were missing"
        duplicates 0    ""
        reversed 0      ""
        astray 0        "copies that come back to the sender"
        cut 0           "frames that lose their end, but not their packet group"
        disguised 0     "frames that lose their packet group"
        damaged 0       "frames with a changed payload"
        badChecksum 0   ""
    } { dict set faults $name $default }
    if {[info exists ::env(IX_FAULTS)]} {
        dict for {name value} $::env(IX_FAULTS) {
            dict get $faults $name
            dict set faults $name $value
        }
    }
    # What was set, by port and command, and what of that the hardware has.
    variable cached {} written {}
    variable done {} owned {} udfs {} stack {} rank 0 speeds {} slept 0
}
foreach file {frames.tcl device.tcl neighbours.tcl} { source [file join $hal::here $file] }
lassign {16 64 4096 portFeatureUdf5 portFeatureTableUdf portFeatureRandomFrameSizeWeightedPair} portRxDataIntegrity \
    portRxSequenceChecking portRxModeWidePacketGroup portFeatureUdf5 portFeatureTableUdf portFeatureRandomFrameSizeWeightedPair

# A script could catch an error, so a misuse ends the process.
proc hal::reject {why} { puts stderr "REJECTED: $why"; ::realExit 9 }
rename exit realExit
proc exit {code} {
    if {[llength $hal::owned]} { hal::reject "ports are still owned: $hal::owned" }
    if {[dict size $hal::sending]} { hal::reject "transmit was not stopped" }
    realExit $code
}
# TclX takes a while to load, so only a script that is to get a signal finds it.
if {[dict get $hal::faults signal] eq ""} { package ifneeded Tclx 8.4 {error "TclX is hidden"} } else { package require Tclx }
proc unknown {args} { hal::reject "no such command: $args" }

# Time passes at once here, except in the wait for an action, which is a real command and takes real time.
rename after realAfter
proc after {milliseconds} {
    if {[info level] > 1 && [string match *runAction [lindex [info level -1] 0]]} { return [realAfter $milliseconds] }
    incr hal::slept $milliseconds
    if {[hal::fault signal] ne "" && [dict size $hal::sending]} {
        exec sh -c "kill -[hal::fault signal] [pid]"
        dict set hal::faults signal ""
    }
    return
}
proc hal::now {} { expr {($hal::slept + [clock milliseconds]) / 1000.0} }

apply {{} {
    foreach list {words.txt protocol-words.txt} {
        set file [open [file join $hal::here $list]]
        foreach line [split [string trim [read $file]] \n] {
            foreach word [lassign $line command] {
                lassign [split $word =] name values
                set hal::words($command,$name) [split $values ,]
            }
            set hal::scratch($command) {}
            interp alias {} ::$command {} hal::call $command
        }
        close $file
    }
}}

proc hal::fault {name} { dict get $hal::faults $name }
proc hal::needs {args} { foreach step $args { if {$step ni $hal::done} { reject "$step must come first" } } }
proc hal::own {address} { if {$address ni $hal::owned} { reject "port $address is not ours" }; return $address }
proc hal::cache {port name settings} { dict set hal::cached [own $port] $name $settings }

proc hal::call {command args} {
    if {[string match [fault refuse] "$command $args"]} { return 1 }
    if {$command eq "ixCheckLinkState" && [fault linkDown] && "ixStartTransmit" in $hal::done} { return 1 }
    if {$command eq "isUNIX"} { return 1 }
    if {[string match ix* $command]} { procedure $command {*}$args; return 0 }
    variable words; variable scratch
    set rest [lassign $args verb]
    if {![info exists words($command,$verb)]} { reject "$command has no $verb" }
    if {$verb in {config cget}} {
        lassign $rest option value
        if {![info exists words($command,$option)]} { reject "$command has no $option" }
        set name [string range $option 1 end]
        if {$verb eq "cget"} { return [dict get [dict merge $scratch($command) [fault report]] $name] }
        if {[llength $rest] != 2} { reject "$command $args needs one value" }
        if {[llength $words($command,$option)] && $value ni $words($command,$option)} { reject "$option cannot be $value" }
        dict set scratch($command) $name $value
        return
    }
    if {$verb eq "setDefault"} { set scratch($command) {}; return }
    if {[regexp {^(interface|discovered|arp|ipAddress|protocolServer)} $command]} { return [serve $command $verb $rest] }
    return [act $command $verb $rest]
}

proc hal::procedure {name args} {
    variable owned; variable done
    set before {
        ixConnectToChassis ixConnectToTclServer  ixLogin ixConnectToChassis  ixTakeOwnership ixLogin
        ixCheckLinkState ixWriteConfigToHardware  ixTransmitArpRequest ixCheckLinkState
        ixClearStats ixCheckLinkState  ixStartPacketGroups {ixClearPacketGroups ixClearTimeStamp}
        ixStartTransmit {ixClearStats ixClearPerStreamTxStats ixStartPacketGroups}
        ixCheckTransmitDone ixStartTransmit  ixStopPacketGroups ixStartTransmit
    }
    if {[dict exists $before $name]} { needs {*}[dict get $before $name] }
    set ports {}
    switch -glob $name {
        ixTakeOwnership {
            if {[llength $args] != 1} { reject "ports were taken by force" }
            lappend owned {*}[lindex $args 0]
        }
        ixClearOwnership {
            if {"ixLogout" in $done || [llength $args] != 1} { reject "ports were released wrongly" }
            foreach port [lindex $args 0] {
                if {[dict exists $hal::sending $port]} { reject "a port was released while it sends" }
                set owned [lsearch -all -inline -not -exact $owned [own $port]]
            }
        }
        *onnect* - ixLog* {}
        default { foreach port [uplevel 2 [list set [lindex $args 0]]] { lappend ports [own $port] } }
    }
    if {[info exists ::env(IX_CALLS)]} { puts "call $name $ports" }
    switch $name {
        ixWritePortsToHardware { foreach port $ports { dict set hal::speeds $port [dict get $hal::cached $port port speed] } }
        ixWriteConfigToHardware { foreach port $ports { write $port [expr {"-noProtocolServer" ni $args}] } }
        ixTransmitArpRequest { foreach port $ports { askByArp $port } }
        ixClearArpTable { foreach port $ports { dict unset hal::arpTable $port } }
        ixCheckTransmitDone { reject "ixCheckTransmitDone has no time-out, and returns at once in the first second" }
        ixStopTransmit { foreach port $ports { stop $port } }
        ixStopPacketGroups {
            if {[now] < $hal::lastEnd} { reject "the receivers were stopped while frames were sent" }
            forgetLateFrames
        }
        ixStartTransmit {
            transmit $ports
            # Each trial must clear the counters again.
            set done [lsearch -all -inline -not -regexp $done {^ixClear|PacketGroups$}]
        }
    }
    if {$name ni $done} { lappend done $name }
}

proc hal::write {port withProtocolServer} {
    dict set hal::written $port [option $hal::cached $port {}]
    if {$withProtocolServer} { dict set hal::servers $port [option $hal::cached $port {}] }
}

proc hal::speed {port} { option $hal::speeds $port [fault speed] }

# Within a stream, objects are set in this order.
proc hal::inTurn {command} {
    set turn [lsearch {ip ipV6 udp tcp vlan stackedVlan mpls protocolPad udf tableUdf weightedRandomFramesize stream} $command]
    if {$hal::stack eq "" || $turn < $hal::rank} { reject "$command set is out of order" }
    set hal::rank $turn
}

proc hal::act {command verb rest} {
    variable scratch; variable stack; variable cached; variable udfs
    set port [lrange $rest 0 2]
    set first [lindex $rest 0]
    set id [lindex $rest 3]
    switch -glob "$command $verb" {
        "chassis get" { needs ixConnectToChassis; set scratch(chassis) {id 1} }
        "port setFactoryDefaults" - "port get" { own $port; set scratch(port) {} }
        "port set" - "filter set" - "filterPallette set" - "* setRx" { cache $port $command $scratch($command) }
        "port isValidFeature" {
            own $port
            if {$id ni {portFeatureUdf5 portFeatureTableUdf portFeatureRandomFrameSizeWeightedPair portFeatureRxDataIntegrity
                portFeatureAutoDetectRx}} { reject "there is no $id" }
            return [expr {$id ni [fault lacks] && ($id ne "portFeatureUdf5" || [fault udfs] > 4)}]
        }
        "port getFeature" { return "maximumUdfCount [fault udfs]" }
        "port resetStreamProtocolStack" { needs ixCheckLinkState; set stack [dict create port [own $port]]; set hal::rank 0 }
        "port reset" { needs ixCheckLinkState; cache $port streams {} }
        "streamRegion generateWarningList" {
            return [lrepeat [dict size [dict get $cached [own $port] streams]] [fault warning]]
        }
        "streamRegion *" { needs ixCheckLinkState; own $port }
        "* setTx" {
            if {![dict exists $cached $port streams $id]} { reject "setTx came before its stream" }
            if {[flag $scratch($command) insertSequenceSignature] && $scratch(udf) ne {continuousCount true}} {
                reject "the sequence number is built from the udf object, which does not simply count"
            }
            dict set cached $port streams $id $command $scratch($command)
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
            if {$port ne [dict get $stack port] || $id != [dict size [dict get $cached $port streams]] + 1} {
                reject "stream $rest is out of order"
            }
            if {![regexp {^\w\w( \w\w){5}$} [dict get $scratch(stream) da]]} { reject "the destination is no MAC" }
            dict set cached $port streams $id [dict merge $stack [list stream $scratch(stream) protocol $scratch(protocol) udfs $udfs]]
            set stack {}
        }
        "* set" { inTurn $command; own $port; dict set stack $command $scratch($command) }
        "stat getLineSpeed" { return [speed [own $port]] }
        "stat getTransmitState" { return [isSending [own $port]] }
        default { needs ixStopPacketGroups; report $command $verb $rest }
    }
    return 0
}
