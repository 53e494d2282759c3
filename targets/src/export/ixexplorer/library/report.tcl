######### What the script prints #########

proc percent {ratio} { return "[string trimright [string trimright [format %.3f [decimal [times $ratio 100]]] 0] .]%" }

# A search that ran into a limit is reported by the figure that it reached, though the truth may lie beyond.
proc foundReading {row metric} {
    set reading [rowReading $row $metric]
    if {[dict exists $row isBound $metric]} { return [value [exactly [lindex $reading 1]]] }
    return $reading
}

proc sayCounts {trial} {
    set group 0
    foreach stream [dict get $trial streams] {
        set line [string trim "[dict get $stream name] [lindex [dict get $stream step] 1]"]
        append line ": sent [dict get $stream frames]"
        foreach number [portNumbers] {
            set frames [dict get $trial groups $group $number totalFrames]
            if {$frames > 0} { append line ", $frames arrived on [portName $number]" }
        }
        say $line
        incr group
    }
}

proc sayTrial {entry} {
    dict with entry {}
    say [string trim "[measureSetting name]: load [percent $load], sent $sent, lost $lost: $end $reason"]
}

proc sayMeasure {outcome} {
    set heading "[dict get $outcome measure name] = [dict get $outcome measure procedure]"
    dict for {load rows} [dict get $outcome rows] {
        set figures {}
        foreach metric {pps load frames buffer_frames loss latency.mean latency.max tagged_latency} {
            set reading [foundReading [dict get $rows all] $metric]
            if {[lindex $reading 0] eq "value"} { lappend figures "$metric [showRange [lrange $reading 1 2]]" }
        }
        say "$heading: [join $figures {, }]"
    }
    foreach note [concat [dict get $outcome measure departures] [dict get $outcome notes]] { say "note: $note" }
}

proc sayCheck {criterion} {
    set title [dict get $criterion source]
    if {[dict get $criterion binding] ne ""} { append title " ([dict get $criterion binding])" }
    set details {}
    foreach result [dict values [dict get $criterion results]] {
        lassign $result metric reading
        if {[lindex $reading 0] eq "value"} { lappend details "$metric [showRange [lrange $reading 1 2]]" }
    }
    set line "[dict get {pass PASS fail FAIL invalid {NOT JUDGED}} [dict get $criterion verdict]]  $title"
    if {[llength $details]} { append line " ([join $details {, }])" }
    if {[dict get $criterion reason] ne ""} { append line ": [dict get $criterion reason]" }
    say $line
}

######### Results in trafspec's JSON format #########

variable trafficMetrics {
    sent received lost loss duplicates reordered misdirected corrupted altered fragmented tx.pps tx.bps tx.l2_bps
    rx.pps rx.bps rx.l2_bps latency.min latency.mean latency.max latency.p50 latency.p90 latency.p99 latency.p999
    jitter.mean jitter.max jitter.p99 outage
}
variable flowMetrics {started completed cps transactions tps}

proc jsonText {text} {
    if {[regexp {^[\w .-]*$} $text] && [string is ascii $text]} { return "\"$text\"" }
    set json \"
    foreach letter [split $text ""] {
        set code [scan $letter %c]
        if {$code > 0xffff} {
            append json [format {\u%04x\u%04x} [expr {0xd7c0 + ($code >> 10)}] [expr {0xdc00 + ($code & 0x3ff)}]]
        } elseif {$code < 32 || $code > 126 || $letter eq "\"" || $letter eq "\\"} {
            append json [format {\u%04x} $code]
        } else {
            append json $letter
        }
    }
    append json \"
}

proc jsonTextOrNull {text} {
    if {$text eq ""} { return null }
    jsonText $text
}

proc jsonList {items} { return "\[[join $items {, }]\]" }

proc jsonTexts {texts} {
    set items {}
    foreach text $texts { lappend items [jsonText $text] }
    jsonList $items
}

# Takes keys, each followed by its value in JSON.
proc jsonObject {args} {
    set members {}
    foreach {key value} $args { lappend members "[jsonText $key]: $value" }
    return "\{[join $members ",\n"]\}"
}

proc jsonTextObject {pairs} {
    set members {}
    foreach {key text} $pairs { lappend members $key [jsonText $text] }
    jsonObject {*}$members
}

proc nanoseconds {seconds} { decimal [times $seconds 1000000000] }

# A result that the counters leave open was not measured.
proc jsonReading {metric reading} {
    lassign $reading kind least most
    if {$kind ne "value" || $least ne $most} { return null }
    if {[regexp {latency|jitter|outage|buffer_time} $metric]} { return [nanoseconds $least] }
    decimal $least
}

# Gives the keys and values for the metrics of a row. A dot in a metric's name opens an object.
proc jsonMetrics {row metrics} {
    set members {}
    set groups {}
    foreach metric $metrics {
        set json [jsonReading $metric [foundReading $row $metric]]
        lassign [split $metric .] kind detail
        if {$detail eq ""} { dict set members $kind $json } else { dict lappend groups $kind $detail $json }
    }
    dict for {kind details} $groups { dict set members $kind [jsonObject {*}$details] }
    return $members
}

proc summaryJson {summary args} {
    set metrics [concat $::trafspec::trafficMetrics $::trafspec::flowMetrics]
    jsonObject {*}[jsonMetrics [list summary $summary] $metrics] {*}$args
}

proc trialJson {trial} {
    set byName {}
    set flows {}
    set everyGroup {}
    set receivers {}
    set group 0
    set foreign 0
    foreach stream [dict get $trial streams] {
        dict lappend byName [dict get $stream traffic] $group
        if {[dict get $stream step] ne ""} {
            lassign [dict get $stream step] number label
            set json [summaryJson [summarise $trial $group] step $number label [jsonText $label]]
            dict lappend flows [dict get $stream traffic] $json
        }
        foreach number [portNumbers] {
            if {$number in [dict get $stream to] || [dict get $trial groups $group $number totalFrames] > 0} {
                lappend receivers $number
            }
        }
        if {![dict get $stream grouped]} { set foreign null }
        lappend everyGroup $group
        incr group
    }
    foreach part {traffic steps ports} { set $part {} }
    dict for {name groups} $byName { lappend traffic $name [summaryJson [summarise $trial $groups]] }
    dict for {name items} $flows { lappend steps $name [jsonList $items] }
    foreach number [lsort -integer -unique $receivers] {
        lappend ports [portName $number] [summaryJson [summarise $trial $everyGroup $number]]
    }
    foreach counted [dict values [dict get $trial counted]] {
        if {$foreign ne "null"} { incr foreign [expr {[dict get $counted unknown] + [dict get $counted linkLocal]}] }
    }
    set lateness [dict get $trial lateness]
    set tester [jsonObject faults [jsonTexts [dict get $trial faults]] doubts {[]} notes {[]} \
        max_lateness [roundDown [times $lateness 1000000000]] late false dropped null longest_poll_gap null]
    jsonObject name [jsonTextOrNull [dict get $trial name]] traffic [jsonObject {*}$traffic] \
        steps [jsonObject {*}$steps] ports [jsonObject {*}$ports] all [summaryJson [summarise $trial $everyGroup]] \
        probes [jsonObject] foreign $foreign tester $tester
}

proc measureJson {outcome} {
    if {[dict get $outcome measure procedure] ne "frame_loss"} { return [rowsJson $outcome ""] }
    set steps {}
    foreach load [dict keys [dict get $outcome rows]] { lappend steps [percent $load] [rowsJson $outcome $load] }
    jsonObject {*}$steps
}

proc rowsJson {outcome load} {
    set metrics [dict get $outcome measure figures]
    if {[dict get $outcome measure procedure] in {latency frame_loss}} {
        lappend metrics {*}$::trafspec::trafficMetrics
    }
    set members [jsonMetrics [rowOf $outcome $load all] $metrics]
    set member 0
    foreach name [dict get $outcome measure memberNames] {
        # As in a criterion, a result keeps its name. No stream's name has a space.
        if {[dict exists $members $name]} { set name "stream $name" }
        dict set members $name [jsonObject {*}[jsonMetrics [rowOf $outcome $load $member] $metrics]]
        incr member
    }
    jsonObject {*}$members
}

proc rowOf {outcome load member} {
    if {[dict exists $outcome rows $load $member]} { dict get $outcome rows $load $member }
}

proc procedureJson {outcome} {
    set measure [dict get $outcome measure]
    set names [dict get $measure memberNames]
    set log {}
    foreach entry [dict get $outcome log] {
        dict with entry {}
        set traffic null
        if {$member ne "all"} { set traffic [jsonText [lindex $names $member]] }
        lappend log [jsonObject traffic $traffic load [decimal $load] pps [decimal $pps] sent $sent lost $lost \
            max_lateness [roundDown [times $lateness 1000000000]] end [jsonText $end] reason [jsonTextOrNull $reason]]
    }
    jsonObject procedure [jsonText [dict get $measure procedure]] size [decimal [dict get $measure size]] \
        theoretical_pps [decimal [dict get $measure theoreticalPps]] \
        invalid [jsonTextOrNull [dict get $outcome invalid]] \
        departures [jsonTexts [dict get $measure departures]] notes [jsonTexts [dict get $outcome notes]] doubts {[]} \
        lifo_latency [lifoJson $outcome] log [jsonList $log]
}

# RFC 1242's latency, from last bit in to first bit out, is ours less the frame's time on both links.
proc lifoJson {outcome} {
    set measure [dict get $outcome measure]
    if {[dict get $measure procedure] ne "latency" || ![dict exists $outcome rows ""]} { return [jsonObject] }
    set times [dict get $measure serialisation]
    set whole [lsort -unique $times]
    if {[llength $whole] > 1} { set whole "" }
    set members {}
    foreach name [linsert [dict get $measure memberNames] 0 all] time [linsert $times 0 $whole] \
        row [dict values [dict get $outcome rows ""]] {
        set figures {}
        foreach {key metric} {mean latency.mean tagged tagged_latency} {
            lassign [rowReading $row $metric] kind least most
            set isKnown [expr {$kind eq "value" && $least eq $most && $time ne ""}]
            if {$isKnown} { lappend figures $key [nanoseconds [minus $least $time]] } else { lappend figures $key null }
        }
        lappend members $name [jsonObject {*}$figures]
    }
    jsonObject {*}$members
}

proc checkJson {criterion} {
    set results {}
    dict for {text result} [dict get $criterion results] { dict set results $text [jsonReading {*}$result] }
    set observed null
    set text [dict get $criterion observed]
    if {[dict exists $results $text]} { set observed [dict get $results $text] }
    jsonObject source [jsonText [dict get $criterion source]] verdict [jsonText [dict get $criterion verdict]] \
        observed $observed bound [jsonTextOrNull [dict get $criterion bound]] \
        binding [jsonTextOrNull [dict get $criterion binding]] reason [jsonTextOrNull [dict get $criterion reason]] \
        file [jsonTextOrNull [dict get $criterion file]] line [dict get $criterion line] \
        results [jsonObject {*}$results]
}

proc resultsJson {verdict reasons} {
    foreach part {checkItems trialItems figures procedures} { set $part {} }
    foreach criterion $::trafspec::checks { lappend checkItems [checkJson $criterion] }
    foreach trial [dict values $::trafspec::trials] { lappend trialItems [trialJson $trial] }
    foreach outcome [dict values $::trafspec::measures] {
        lappend figures [dict get $outcome measure name] [measureJson $outcome]
        lappend procedures [dict get $outcome measure name] [procedureJson $outcome]
    }
    set test [jsonObject name [jsonText [about test]] family [jsonText [about family]] \
        variables [jsonTextObject [about variables]] verdict [jsonText $verdict] reasons [jsonTexts $reasons] \
        notes [jsonTexts $::trafspec::notes] checks [jsonList $checkItems] trials [jsonList $trialItems] \
        measures [jsonObject {*}$figures] procedures [jsonObject {*}$procedures]]
    jsonObject format 1 verdict [jsonText $verdict] simulated false backend [jsonText ixexplorer] \
        version [jsonText [about version]] spec [jsonText [about spec]] params [jsonTextObject [about params]] \
        tests [jsonList [list $test]]
}

proc writeResults {verdict reasons} {
    set path [setting TRAFSPEC_RESULTS [about results]]
    if {$path eq ""} return
    set json [resultsJson $verdict $reasons]
    set file [open $path w]
    puts $file $json
    close $file
}
