######### The chassis and its ports #########

# Each port's settings, by its number. Once the port is ours, they include its `address`: chassis id, card and port.
variable ports {}
# The commands that undo what was done to the chassis. The latest comes first.
variable undoing {}
# A signal sets this, and the test then ends at its next wait.
variable interrupted 0

proc definePort {number settings} {
    variable ports
    dict set ports $number $settings
}

proc setting {variable otherwise} {
    if {[info exists ::env($variable)]} { return $::env($variable) }
    return $otherwise
}

# A name must not steer the terminal, and a terminal that has gone must not keep the script from stopping the traffic.
proc say {text {channel stdout}} { catch {puts $channel [regsub -all {(?!\n)[[:cntrl:]]} $text " "]} }

proc portName {number} { dict get $::trafspec::ports $number name }
proc portAddress {number} { dict get $::trafspec::ports $number address }
proc portNumbers {} { dict keys $::trafspec::ports }
proc portSpeed {number} { dict get $::trafspec::ports $number bitsPerSecond }

proc portAddresses {numbers} {
    set addresses {}
    foreach number $numbers { lappend addresses [portAddress $number] }
    return $addresses
}

# Sets `chassis`, `card` and `port` for the caller.
proc usePort {number} { uplevel 1 [list lassign [portAddress $number] chassis card port] }

# IxTclHal reports a failure by what it returns.
proc check {args} {
    set code [uplevel 1 $args]
    if {$code ne "" && $code != 0} {
        set detail ""
        if {[info exists ::ixErrorInfo]} { set detail $::ixErrorInfo }
        error "[string range $args 0 99] returned $code. $detail"
    }
}

# IxTclHal's procedures for several ports take the name of a list.
proc onPorts {command numbers args} {
    set portList [portAddresses $numbers]
    check $command portList {*}$args
}

proc hasFeature {number feature} { expr {[port isValidFeature {*}[portAddress $number] $feature] != 0} }

proc atEnd {args} {
    variable undoing
    set undoing [linsert $undoing 0 $args]
}

proc stopIfInterrupted {} {
    if {$::trafspec::interrupted} { error "interrupted" }
}

# Waits in short turns, so that a signal is soon seen.
proc sleep {seconds} {
    for {set left [roundUp [times $seconds 1000]]} {$left > 0} {incr left -500} {
        stopIfInterrupted
        after [expr {min($left, 500)}]
    }
    stopIfInterrupted
}

# Reads each port's location, and says what is wrong with one that cannot be used.
proc hasLocations {} {
    variable ports
    dict for {number settings} $ports {
        set variable TRAFSPEC_PORT_[expr {$number + 1}]
        set location [setting $variable [dict get $settings location]]
        if {![regexp {^([^;\s]+);0*(\d+);0*(\d+)$} $location -> host card port]} {
            say "error: port [portName $number] needs a location of the form chassis;card;port, not '$location'" stderr
            say "Give it in the lab file, at the top of the script, or in $variable." stderr
            return 0
        }
        dict set ports $number place [list $host $card $port]
    }
    return 1
}

proc connect {} {
    variable ports
    set hosts {}
    foreach settings [dict values $ports] {
        set host [lindex [dict get $settings place] 0]
        if {$host ni $hosts} { lappend hosts $host }
    }
    if {[isUNIX]} {
        set server [setting TRAFSPEC_TCL_SERVER [about tclServer]]
        if {$server eq ""} { set server [lindex $hosts 0] }
        check ixConnectToTclServer $server
        atEnd ixDisconnectTclServer $server
    }
    check ixConnectToChassis $hosts
    atEnd ixDisconnectFromChassis $hosts
    check ixLogin [setting TRAFSPEC_USER [about user]]
    atEnd ixLogout
    set taken {}
    dict for {number settings} $ports {
        lassign [dict get $settings place] host card port
        check chassis get $host
        set address [list [chassis cget -id] $card $port]
        if {$address in $taken} { error "two ports are at $host;$card;$port" }
        check ixTakeOwnership [list $address]
        atEnd ixClearOwnership [list $address]
        dict set ports $number address $address
        lappend taken $address
    }
    # A run that was killed may have left a port sending.
    onPorts ixStopTransmit [portNumbers]
}

proc requireUdfs {number} {
    set needed [dict get $::trafspec::ports $number udfs]
    set present [expr {[hasFeature $number $::portFeatureUdf5] ? 5 : 4}]
    if {$needed > $present} {
        regexp {(\d+)\D*$} [port getFeature {*}[portAddress $number] maximumUdfCount] -> present
    }
    if {$needed > $present} {
        error "port [portName $number] has $present UDFs, and its streams need $needed. Export again with\
            udfs = $present in the lab file."
    }
}

proc configurePorts {} {
    variable ports
    set toReset {}
    dict for {number settings} $ports {
        usePort $number
        requireUdfs $number
        if {[dict get $settings reset]} {
            lappend toReset $number
            check port setFactoryDefaults $chassis $card $port
            port config -speed       [megabits $number]
            port config -flowControl false
        } else {
            check port get $chassis $card $port
        }
        set receiveMode [expr {$::portRxModeWidePacketGroup | $::portRxSequenceChecking}]
        dict set ports $number checksPayloads [hasFeature $number portFeatureRxDataIntegrity]
        if {[dict get $ports $number checksPayloads]} { set receiveMode [expr {$receiveMode | $::portRxDataIntegrity}] }
        port config -transmitMode portTxModeAdvancedScheduler
        port config -receiveMode  $receiveMode
        if {[hasFeature $number portFeatureAutoDetectRx]} {
            port config -enableAutoDetectInstrumentation [about autoDetect]
        } elseif {[about autoDetect]} {
            error "port [portName $number] has no automatic instrumentation, which a stream with `arrives` needs"
        }
        check port set $chassis $card $port
        countLinkLocalFrames $number
    }
    # Only this call writes speed, FEC and autonegotiation, and it takes the link down for a moment.
    if {[llength $toReset]} { onPorts ixWritePortsToHardware $toReset }
    foreach number [portNumbers] { configureInterfaces $number }
    onPorts ixWriteConfigToHardware [portNumbers]
    onPorts ixCheckLinkState [portNumbers]
    foreach number [portNumbers] {
        set speed [stat getLineSpeed {*}[portAddress $number]]
        if {$speed != [megabits $number]} {
            error "port [portName $number] runs at $speed Mbit/s, and the spec says [megabits $number]"
        }
    }
}

proc megabits {number} { roundDown [plus [over [portSpeed $number] 1000000] 1/2] }

# A device sends frames of its own to link-local groups: STP, LLDP, LACP and router advertisements. The two
# user-defined statistics count them, so that they are not taken for a leak. A mask's set bits are ignored.
proc countLinkLocalFrames {number} {
    filterPallette setDefault
    filterPallette config -DA1     {01 80 C2 00 00 00}
    filterPallette config -DAMask1 {00 00 00 00 00 FF}
    filterPallette config -DA2     {33 33 00 00 00 00}
    filterPallette config -DAMask2 {00 00 00 00 00 FF}
    check filterPallette set {*}[portAddress $number]
    filter setDefault
    filter config -userDefinedStat1Enable true
    filter config -userDefinedStat1DA     addr1
    filter config -userDefinedStat2Enable true
    filter config -userDefinedStat2DA     addr2
    check filter set {*}[portAddress $number]
}
