# The ports' protocol servers, and a router's part in ARP and neighbour discovery. A server runs only what was written
# without -noProtocolServer. The router has a MAC of its own for each port and VLAN.

namespace eval hal {
    variable servers {} arpTable {} asked {} discovered {} items {} selected "" neighbours {}
}

proc hal::routerMac {port vlans} { format "02 AA 00 00 %02X %02X" [expr {[tcl::mathop::+ {*}$vlans] & 255}] [lindex $port 2] }

# An address as a number.
proc hal::address {text} {
    if {![string match *:* $text]} { return [dotted $text] }
    set missing [expr {8 - [llength [regexp -all -inline {\w+} $text]]}]
    set number 0
    foreach group [regexp -all -inline {\w+} [string map [list :: :[string repeat 0: $missing]] $text]] {
        set number [expr "$number << 16 | 0x$group"]
    }
    return $number
}

proc hal::isRouters {text} {
    foreach gateway [fault gateways] { if {[address $gateway] == [address $text]} { return 1 } }
    return 0
}

proc hal::serve {command verb rest} {
    variable scratch; variable selected; variable items; variable neighbours
    if {$command eq "interfaceTable" && $verb ne "select" && $selected eq ""} { reject "interfaceTable select must come first" }
    set first [lindex $rest 0]
    switch -glob "$command $verb" {
        "interfaceTable select" { set selected [own $rest] }
        "interfaceTable clearAllInterfaces" { cache $selected interfaces {} }
        "interfaceEntry clearAllItems" { dict set items $first {} }
        "interfaceEntry addItem" { dict lappend items $first $scratch([string map {addressType interface} $first]) }
        "interfaceTable addInterface" {
            if {[llength [dict get $items addressTypeIpV4]] > 1} { reject "an interface has one IPv4 address" }
            set name [dict get $scratch(interfaceEntry) description]
            if {[dict exists $hal::cached $selected interfaces $name]} { reject "two interfaces are called $name" }
            dict set hal::cached $selected interfaces $name [dict merge $scratch(interfaceEntry) $items]
        }
        "ipAddressTableItem set" { variable item $scratch($command) }
        "ipAddressTable addItem" { dict lappend scratch($command) items $hal::item }
        "ipAddressTable set" - "arpServer set" - "protocolServer set" { cache $rest $command $scratch($command) }
        "interfaceTable send*" { needs ixCheckLinkState; dict set hal::asked $selected $verb [now] }
        "interfaceTable requestDiscoveredTable" { dict set hal::discovered $selected [option $hal::asked $selected {}] }
        "interfaceTable getDiscoveredList" {
            if {![dict exists $hal::discovered $selected] || ![dict exists $hal::servers $selected interfaces $first]} { return 1 }
            set neighbours [neighboursOf $selected [dict get $hal::servers $selected interfaces $first]]
        }
        "discoveredList get*Neighbor" {
            if {![llength $neighbours]} { return 1 }
            set neighbours [lassign $neighbours mac address]
            set scratch(discoveredNeighbor) [list macAddress $mac]
            set scratch(discoveredAddress) [list ipAddress $address]
        }
        "discoveredNeighbor getFirstAddress" - "arpAddressTableEntry get" {}
        "discoveredNeighbor getNextAddress" { return 1 }
        "arpServer get" { set selected [own $rest] }
        "arpServer getEntry" {
            if {![dict exists $hal::arpTable $selected $first] || [now] < [dict get $hal::arpTable $selected $first]} { return 1 }
            set scratch(arpAddressTableEntry) [list macAddress [routerMac $selected {}]]
        }
    }
    return 0
}

proc hal::vlansOf {settings} { split [option $settings vlanId ""] , }

# Gives MACs and addresses. Another host comes first, and IPv6 addresses are spelt in full.
proc hal::neighboursOf {port interface} {
    set found {{02 BB 00 00 00 01} FE80:0:0:0:0:0:0:1}
    set mac [routerMac $port [vlansOf $interface]]
    set gateway [option [lindex [dict get $interface addressTypeIpV4] 0] gatewayIpAddress ""]
    if {$gateway ne "" && [isRouters $gateway] && [dict exists $hal::discovered $port sendArpRefresh]} { lappend found $mac $gateway }
    set gateway [option $interface ipV6Gateway ""]
    if {$gateway ne "" && [isRouters $gateway] && [dict exists $hal::discovered $port sendRouterSolicitation]} {
        lappend found $mac [format [join [lrepeat 8 %02X%02X] :] {*}[bytes [address $gateway] 16]]
    }
    return $found
}

# The answer takes a moment.
proc hal::askByArp {port} {
    if {![dict exists $hal::servers $port interfaces] || ![dict exists $hal::servers $port arpServer mode]} return
    foreach interface [dict values [dict get $hal::servers $port interfaces]] {
        set gateway [option [lindex [dict get $interface addressTypeIpV4] 0] gatewayIpAddress ""]
        if {$gateway ne "" && [isRouters $gateway] && [vlansOf $interface] eq ""} {
            dict set hal::arpTable $port $gateway [expr {[now] + 0.1}]
        }
    }
}

# Whether a port answers for an address, untagged.
proc hal::answers {port number} {
    if {![dict exists $hal::servers $port protocolServer enableArpResponse]} { return 0 }
    set server [dict get $hal::servers $port]
    foreach interface [dict values [dict get $server interfaces]] {
        foreach item [concat [dict get $interface addressTypeIpV4] [dict get $interface addressTypeIpV6]] {
            if {[vlansOf $interface] eq "" && [address [dict get $item ipAddress]] == $number} { return 1 }
        }
    }
    foreach item [option [dict get $server ipAddressTable] items {}] {
        set offset [expr {$number - [address [dict get $item fromIpAddress]]}]
        if {[vlansOf $item] eq "" && $offset >= 0 && $offset < [dict get $item numAddresses]} { return 1 }
    }
    return 0
}

# Whether the router takes a stream: it is sent to the router's MAC, and the hosts of its first frames answer.
proc hal::routes {config} {
    set port [dict get $config port]
    set vlans {}
    foreach tag [tagsOf $config] { lappend vlans [dict get $tag vlanID] }
    if {[dict get $config stream da] ne [routerMac $port $vlans]} { return 0 }
    if {![fault resolves]} { return 1 }
    foreach gateway [fault gateways] {
        if {[answers [receiver $port] [address $gateway]]} { reject "a port answers for the router's own $gateway" }
    }
    lassign [dict get {ipV4 {16 4} ipV6 {24 16}} [dict get $config protocol name]] offset length
    incr offset [expr {14 + 4 * [llength $vlans]}]
    for {set n 0} {$n < min(16, [dict get $config stream numFrames])} {incr n} {
        set destination 0
        foreach byte [lrange [frame $config $n [dict get $config stream framesize]] $offset [expr {$offset + $length - 1}]] {
            set destination [expr {$destination << 8 | $byte}]
        }
        if {![answers [receiver $port] $destination]} { return 0 }
    }
    return 1
}
