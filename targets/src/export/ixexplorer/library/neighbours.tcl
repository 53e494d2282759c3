######### ARP and neighbour discovery #########
# A port has an interface for each VLAN that it uses. The port's own protocol server asks and answers.

# The MAC of each gateway that has answered, by port number, VLAN ids and address.
variable gatewayMacs {}

proc interfaceName {vlans} { string trim "trafspec [join $vlans .]" }

proc configureInterfaces {number} {
    set interfaces [dict get $::trafspec::ports $number interfaces]
    if {![llength $interfaces]} return
    usePort $number
    set mac [dict get $::trafspec::ports $number mac]
    check interfaceTable select $chassis $card $port
    interfaceTable clearAllInterfaces
    ipAddressTable setDefault
    foreach interface $interfaces {
        addInterface $mac $interface
        addHosts $mac $interface
    }
    check ipAddressTable set $chassis $card $port
    arpServer setDefault
    arpServer config -mode arpGatewayAndLearn
    check arpServer set $chassis $card $port
    protocolServer setDefault
    protocolServer config -enableArpResponse true
    check protocolServer set $chassis $card $port
}

proc addInterface {mac interface} {
    interfaceEntry clearAllItems addressTypeIpV4
    interfaceEntry clearAllItems addressTypeIpV6
    interfaceEntry setDefault
    if {[dict exists $interface ipv4]} {
        interfaceIpV4 setDefault
        interfaceIpV4 config -ipAddress [dict get $interface ipv4 address]
        interfaceIpV4 config -maskWidth [dict get $interface ipv4 maskWidth]
        if {[dict exists $interface ipv4 gateway]} {
            interfaceIpV4 config -gatewayIpAddress [dict get $interface ipv4 gateway]
        }
        check interfaceEntry addItem addressTypeIpV4
    }
    if {[dict exists $interface ipv6]} {
        foreach address [concat [dict get $interface ipv6 address] [dict get $interface ipv6 hosts]] {
            interfaceIpV6 setDefault
            interfaceIpV6 config -ipAddress $address
            interfaceIpV6 config -maskWidth [dict get $interface ipv6 maskWidth]
            check interfaceEntry addItem addressTypeIpV6
        }
        if {[dict exists $interface ipv6 gateway]} {
            interfaceEntry config -ipV6Gateway [dict get $interface ipv6 gateway]
        }
    }
    set vlans [dict get $interface vlans]
    if {[llength $vlans]} {
        interfaceEntry config -enableVlan true
        interfaceEntry config -vlanId     [join $vlans ,]
        interfaceEntry config -vlanTPID   [join [dict get $interface tagTypes] ,]
    }
    interfaceEntry config -enable      true
    interfaceEntry config -description [interfaceName $vlans]
    interfaceEntry config -macAddress  $mac
    check interfaceTable addInterface
}

# An interface has one IPv4 address, so the address table answers for the port's other hosts.
proc addHosts {mac interface} {
    if {![dict exists $interface ipv4]} return
    set vlans [dict get $interface vlans]
    if {[llength $vlans] > 1} return
    if {[dict exists $interface ipv4 gateway]} {
        ipAddressTable config -defaultGateway [dict get $interface ipv4 gateway]
    }
    foreach {first count} [dict get $interface ipv4 hosts] {
        ipAddressTableItem setDefault
        ipAddressTableItem config -fromIpAddress  $first
        ipAddressTableItem config -fromMacAddress $mac
        ipAddressTableItem config -numAddresses   $count
        ipAddressTableItem config -mappingOption  manyIpToOneMAC
        if {[llength $vlans]} {
            ipAddressTableItem config -enableVlan true
            ipAddressTableItem config -vlanId     $vlans
        }
        check ipAddressTableItem set
        check ipAddressTable addItem
    }
}

# Asks for up to five seconds. A stream could leave its destination to the card (daArp), but that hides a failure.
proc gatewayMac {number vlans gateway} {
    variable gatewayMacs
    set key [list $number $vlans $gateway]
    for {set attempt 0} {![dict exists $gatewayMacs $key]} {incr attempt} {
        if {$attempt == 5} {
            set where "port [portName $number]"
            if {[llength $vlans]} { append where ", VLAN [join $vlans .]" }
            error "the gateway $gateway did not answer on $where. Check the device's address and the cable, or give\
                its MAC as the port's `gateway`."
        }
        if {[llength $vlans] || [string match *:* $gateway]} {
            set mac [askInterface $number $vlans $gateway]
        } else {
            set mac [askArpServer $number $gateway]
        }
        set mac [string map {: " " - " "} $mac]
        if {[regexp {^[[:xdigit:]]{2}( [[:xdigit:]]{2}){5}$} $mac] && $mac ne "00 00 00 00 00 00"} {
            dict set gatewayMacs $key $mac
        }
    }
    dict get $gatewayMacs $key
}

# After an action the device may have another MAC, or none.
proc forgetGateways {} {
    variable gatewayMacs
    set gatewayMacs {}
}

proc askArpServer {number gateway} {
    onPorts ixClearArpTable [list $number]
    onPorts ixTransmitArpRequest [list $number]
    sleep 1
    check arpServer get {*}[portAddress $number]
    if {[arpServer getEntry $gateway] != 0} { return "" }
    check arpAddressTableEntry get
    arpAddressTableEntry cget -macAddress
}

# The ARP server's table has neither VLANs nor IPv6, and an interface's list of neighbours has both.
proc askInterface {number vlans gateway} {
    check interfaceTable select {*}[portAddress $number]
    if {[string match *:* $gateway]} { check interfaceTable sendRouterSolicitation }
    check interfaceTable sendArpRefresh
    sleep 1/2
    check interfaceTable requestDiscoveredTable
    sleep 1/2
    if {[interfaceTable getDiscoveredList [interfaceName $vlans]] != 0} { return "" }
    # The limits keep a card that never ends a list from holding the script for ever.
    set noNeighbour [discoveredList getFirstNeighbor]
    for {set neighbours 0} {!$noNeighbour && $neighbours < 1024} {incr neighbours} {
        set noAddress [discoveredNeighbor getFirstAddress]
        for {set addresses 0} {!$noAddress && $addresses < 16} {incr addresses} {
            if {[plainAddress [discoveredAddress cget -ipAddress]] eq [plainAddress $gateway]} {
                return [discoveredNeighbor cget -macAddress]
            }
            set noAddress [discoveredNeighbor getNextAddress]
        }
        set noNeighbour [discoveredList getNextNeighbor]
    }
    return ""
}

# Spells an IPv6 address in one way: eight groups in lower case, without leading zeros.
proc plainAddress {address} {
    if {![string match *:* $address]} { return $address }
    set groups [split $address :]
    if {[regexp {^(.*)::(.*)$} $address -> before behind]} {
        set groups [split $before :]
        set last [split $behind :]
        while {[llength $groups] + [llength $last] < 8} { lappend groups 0 }
        lappend groups {*}$last
    }
    set plain {}
    foreach group $groups { lappend plain [string trimleft [string tolower $group] 0] }
    return $plain
}
