//! Reads a lab file's TOML, keeping the place of every value for its errors.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::ops::Range;
use std::str::FromStr;

use toml::Spanned;
use toml::de::{DeTable, DeValue};
use trafspec_wire::MacAddr;

use super::dpdk::{EAL_SETTINGS, EAL_SWITCHES};
use super::{
    Command, DpdkDevice, DpdkSettings, Driver, Fingerprint, Lab, LabPort, OtgSettings, TesterPort, Tolerance,
    TrexSettings,
};
use crate::program::Gateway;
use crate::source::{Problem, Span};
use crate::units::{Exact, Quantity, Time, Unit};

const LINUX_KEYS: &[&str] = &["interface"];
const DPDK_KEYS: &[&str] = &["device", "queues"];
const TESTER_KEYS: &[&str] = &["location", "udfs", "reset"];
const TESTERS: &[&str] = &["otg", "ixexplorer", "trex", "xena"];
const PORT_KEYS: &[&str] = &["driver", "mac", "address", "gateway", "allow_host_interface", "tap"];
/// Linux allows no longer name for an interface.
const LONGEST_INTERFACE_NAME: usize = 15;
/// The most that a `cpu_set_t` holds.
const CPUS: usize = 1024;
const DEFAULT_TIMEOUT_MILLIS: u64 = 60_000;
const LONGEST_TIMEOUT_SECONDS: u64 = 86_400;

fn problem(place: Range<usize>, message: impl Into<String>, help: impl Into<String>) -> Problem {
    Problem::error(message).at(Span { file: 0, start: place.start as u32, end: place.end as u32 }, "here").help(help)
}

pub(super) fn suggest(word: &str, known: &[&str]) -> String {
    trafspec_names::did_you_mean(word, known).unwrap_or_else(|| format!("use one of `{}`", known.join("`, `")))
}

/// A value, with its key and an example of a good one.
#[derive(Clone, Copy)]
struct Entry<'a> {
    key: &'a str,
    example: &'a str,
    value: &'a Spanned<DeValue<'a>>,
}

impl<'a> Entry<'a> {
    fn wrong(self, message: impl Into<String>) -> Problem {
        problem(self.value.span(), message, format!("write it like `{} = {}`", self.key, self.example))
    }

    fn expected(self, what: &str) -> Problem {
        self.wrong(format!("`{}` takes {what}", self.key))
    }

    fn text(self) -> Result<&'a str, Problem> {
        self.value.get_ref().as_str().ok_or_else(|| self.expected("text in quotes"))
    }

    fn switch(self) -> Result<bool, Problem> {
        self.value.get_ref().as_bool().ok_or_else(|| self.expected("true or false"))
    }

    fn parsed<T: FromStr<Err = String>>(self) -> Result<T, Problem> {
        self.text()?.trim().parse().map_err(|cause| self.wrong(cause))
    }

    fn number(self, range: Range<usize>) -> Result<usize, Problem> {
        let number = self.value.get_ref().as_integer();
        let number = number.and_then(|number| usize::from_str_radix(number.as_str(), number.radix()).ok());
        let expected = || self.expected(&format!("a whole number from {} to {}", range.start, range.end - 1));
        number.filter(|number| range.contains(number)).ok_or_else(expected)
    }

    fn quantity(self, unit: Unit, most: Quantity) -> Result<Exact, Problem> {
        let quantity: Quantity = self.parsed()?;
        let fits = quantity.unit == unit && quantity.value <= most.value;
        fits.then_some(quantity.value).ok_or_else(|| self.expected(&format!("{}, up to {most}", unit.describe())))
    }

    /// The items of a list; anything else is a list of one.
    fn items(self) -> Vec<Self> {
        match self.value.get_ref().as_array() {
            Some(items) => items.iter().map(|value| Self { value, ..self }).collect(),
            None => vec![self],
        }
    }

    fn table(self) -> Result<Table<'a>, Problem> {
        let help = format!("start a section with `[{}]`", self.example);
        let table = self.value.get_ref().as_table().map(Table);
        table.ok_or_else(|| problem(self.value.span(), format!("`{}` must be a section", self.key), help))
    }
}

#[derive(Clone, Copy)]
struct Table<'a>(&'a DeTable<'a>);

impl<'a> Table<'a> {
    fn only(self, known: &[&str]) -> Result<Self, Problem> {
        match self.0.keys().find(|key| !known.contains(&key.get_ref().as_ref())) {
            Some(key) => Err(problem(key.span(), format!("unknown key `{key}`"), suggest(key.get_ref(), known))),
            None => Ok(self),
        }
    }

    fn get(self, key: &'a str, example: &'a str) -> Option<Entry<'a>> {
        self.0.get(key).map(|value| Entry { key, example, value })
    }

    fn timeout(self) -> Result<Time, Problem> {
        let Some(limit) = self.get("timeout", "\"5s\"") else { return Ok(Time::millis(DEFAULT_TIMEOUT_MILLIS)) };
        let timeout = Time(limit.quantity(Unit::Time, Quantity::new(LONGEST_TIMEOUT_SECONDS, Unit::Time))?);
        if timeout == Time::ZERO { Err(limit.expected("a time of more than 0")) } else { Ok(timeout) }
    }

    fn need(self, key: &'a str, example: &'a str, because: Entry<'_>) -> Result<Entry<'a>, Problem> {
        let help = format!("add a line like `{key} = {example}`");
        self.get(key, example).ok_or_else(|| problem(because.value.span(), format!("this port has no `{key}`"), help))
    }
}

/// TOML's own message says what it expected, which hides a character that only looks right.
fn not_toml(text: &str, error: &toml::de::Error) -> Problem {
    let place = error.span().unwrap_or_default();
    let (before, after) = text.split_at_checked(place.start).unwrap_or_default();
    let line = text[before.rfind('\n').map_or(0, |at| at + 1)..].split(['\n', '#']).next().unwrap_or_default();
    let is_digit = |c: char| c.is_ascii_digit();
    let (message, help) = if line.contains(['“', '”', '„', '‘', '’', '«', '»']) {
        ("this line has a smart quote, as word processors make", "text goes between plain quotes: \"…\"")
    } else if line.contains(['\u{a0}', '\u{202f}']) {
        ("this line has a no-break space, as web pages and word processors make", "type its spaces again")
    } else if before.ends_with(is_digit) && after.strip_prefix(',').is_some_and(|rest| rest.starts_with(is_digit)) {
        ("a number cannot hold a decimal comma", "write a point, a unit and quotes, as in \"1.5%\"; a list is [1, 5]")
    } else {
        (error.message(), "a lab file is TOML: text goes in quotes, and so does a name like [ports.\"p[3]\"]")
    };
    problem(place, message, help)
}

pub(super) fn parse(text: &str) -> Result<Lab, Problem> {
    let document = DeTable::parse(text).map_err(|error| not_toml(text, &error))?;
    let top = Table(document.get_ref()).only(&[
        "ports",
        "dpdk",
        "otg",
        "trex",
        "tolerance",
        "actions",
        "probes",
        "params",
    ])?;
    let mut lab = Lab::default();
    if let Some(ports) = top.get("ports", "ports.a") {
        for (name, value) in ports.table()?.0 {
            let port = port(Entry { key: name.get_ref(), value, ..ports }, &lab.ports)?;
            lab.ports.push(port);
        }
    }
    if let Some(section) = top.get("dpdk", "dpdk") {
        lab.dpdk = dpdk(section.table()?.only(&["cores", "run_to_completion", "eal"])?)?;
    }
    lab.otg = top.get("otg", "otg").map(otg).transpose()?;
    if let Some(section) = top.get("trex", "trex") {
        lab.trex = trex(section.table()?.only(&["timeout", "capture_frames"])?)?;
    }
    if let Some(section) = top.get("tolerance", "tolerance") {
        lab.tolerance = tolerance(section.table()?.only(&["rate", "lateness", "burst"])?)?;
    }
    lab.bindings.actions = top.get("actions", "actions").map(commands).transpose()?.unwrap_or_default();
    lab.bindings.probes = top.get("probes", "probes").map(commands).transpose()?.unwrap_or_default();
    if let Some(section) = top.get("params", "params") {
        for (name, value) in section.table()?.0 {
            let entry = Entry { key: name.get_ref(), example: "\"25Gbps\"", value };
            lab.params.push((entry.key.to_owned(), param(entry, text)?));
        }
    }
    Ok(lab)
}

/// A value of `[params]` as the text of an expression. TOML spells numbers and truth values as a spec does.
fn param(entry: Entry<'_>, text: &str) -> Result<String, Problem> {
    match entry.value.get_ref() {
        DeValue::String(value) => Ok(value.trim().to_owned()),
        DeValue::Integer(_) | DeValue::Float(_) | DeValue::Boolean(_) => Ok(text[entry.value.span()].to_owned()),
        _ => Err(entry.expected("one value; a list goes inside the quotes, as in \"[64B, 1518B]\"")),
    }
}

fn commands(section: Entry<'_>) -> Result<BTreeMap<String, Command>, Problem> {
    let example = "[\"./qos.sh\", \"on\"]";
    let entries = section.table()?.0.iter().map(|(name, value)| Entry { key: name.get_ref(), example, value });
    entries.map(|entry| Ok((entry.key.to_owned(), command(entry)?))).collect()
}

fn command(entry: Entry<'_>) -> Result<Command, Problem> {
    let (mut list, mut timeout) = (entry, Time::millis(DEFAULT_TIMEOUT_MILLIS));
    if let Ok(table) = entry.table() {
        let table = table.only(&["run", "timeout"])?;
        list = table.get("run", entry.example).ok_or_else(|| entry.wrong(format!("`{}` has no `run`", entry.key)))?;
        timeout = table.timeout()?;
    }
    if list.value.get_ref().as_array().is_none() {
        return Err(list.expected("a list of arguments, since no shell reads it"));
    }
    let mut words = list.items().into_iter().map(|word| word.text().map(str::to_owned));
    let program = words.next().transpose()?.filter(|program| !program.is_empty());
    let program = program.ok_or_else(|| list.expected("a program, and then its arguments"))?;
    Ok(Command { program, arguments: words.collect::<Result<_, _>>()?, timeout })
}

/// The interfaces and devices that a port takes for itself.
fn claims(driver: &Driver) -> Vec<&str> {
    match driver {
        Driver::Linux { interface } | Driver::Xdp { interface } => vec![interface],
        Driver::Dpdk { device, .. } => device.interfaces().chain([device.name()]).collect(),
        Driver::Tester(port) => port.location.as_deref().into_iter().collect(),
    }
}

fn is_claimed_by(port: &LabPort, name: &str) -> bool {
    claims(&port.driver).contains(&name) || port.tap.as_deref() == Some(name)
}

fn tap(entry: Entry<'_>, driver: &Driver, earlier: &[LabPort]) -> Result<String, Problem> {
    let place = entry.value.span();
    if let Driver::Tester(tester) = driver {
        let message = format!("`tap` does not apply to the `{}` driver", tester.kind);
        return Err(problem(place, message, "remove it, or use `linux`, `xdp` or `dpdk`"));
    }
    let name = entry.text()?;
    let is_plain = name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter));
    if !is_plain || name.len() > LONGEST_INTERFACE_NAME || ["", ".", "..", "all", "default"].contains(&name) {
        return Err(entry.expected("a name for an interface: 1 to 15 letters, digits, `-`, `_` or `.`"));
    }
    let help = "choose a name that is not in use, since trafspec makes the tap itself";
    if claims(driver).contains(&name) {
        return Err(problem(place, format!("`{name}` is this port's own interface"), help));
    }
    if let Some(other) = earlier.iter().find(|other| is_claimed_by(other, name)) {
        return Err(problem(place, format!("`{name}` already belongs to port `{}`", other.name), help));
    }
    Ok(name.to_owned())
}

fn port(section: Entry<'_>, earlier: &[LabPort]) -> Result<LabPort, Problem> {
    let table = section.table()?.only(&[PORT_KEYS, LINUX_KEYS, DPDK_KEYS, TESTER_KEYS].concat())?;
    let kind = table.need("driver", "\"linux\"", section)?;
    let (driver, named, own_keys) = match kind.text()? {
        "linux" => {
            let interface = table.need("interface", "\"eth1\"", kind)?;
            (Driver::Linux { interface: interface.text()?.to_owned() }, interface, LINUX_KEYS)
        }
        "xdp" => {
            let interface = table.need("interface", "\"eth1\"", kind)?;
            (Driver::Xdp { interface: interface.text()?.to_owned() }, interface, LINUX_KEYS)
        }
        "dpdk" => {
            let device = table.need("device", "\"0000:3b:00.1\"", kind)?;
            let queues = table.get("queues", "1").map_or(Ok(1), |queues| queues.number(1..1025))? as u16;
            (Driver::Dpdk { device: device.parsed::<DpdkDevice>()?, queues }, device, DPDK_KEYS)
        }
        tester if TESTERS.contains(&tester) => {
            let location = table.get("location", "\"chassis1;2;3\"");
            let port = TesterPort {
                kind: tester.to_owned(),
                location: location.map(|location| location.text().map(str::to_owned)).transpose()?,
                udfs: table.get("udfs", "5").map(|udfs| udfs.number(1..65)).transpose()?.map(|udfs| udfs as u8),
                reset: table.get("reset", "false").map_or(Ok(true), Entry::switch)?,
            };
            let keys = if tester == "ixexplorer" { TESTER_KEYS } else { &TESTER_KEYS[..1] };
            (Driver::Tester(port), location.unwrap_or(kind), keys)
        }
        other => {
            return Err(problem(
                kind.value.span(),
                format!("unknown driver `{other}`"),
                suggest(other, &[&["linux", "xdp", "dpdk"], TESTERS].concat()),
            ));
        }
    };
    let mut foreign_keys =
        [LINUX_KEYS, DPDK_KEYS, TESTER_KEYS].into_iter().flatten().filter(|key| !own_keys.contains(key));
    if let Some(entry) = foreign_keys.find_map(|key| table.get(key, "")) {
        let message = format!("`{}` does not apply to the `{}` driver", entry.key, kind.text()?);
        return Err(problem(entry.value.span(), message, "remove it, or change `driver`"));
    }
    for other in earlier {
        if let Some(shared) = claims(&driver).iter().find(|claim| is_claimed_by(other, claim)) {
            let message = format!("`{shared}` already belongs to port `{}`", other.name);
            return Err(problem(named.value.span(), message, "give each port a device of its own"));
        }
    }
    let addresses = table.get("address", "[\"198.18.0.2\", \"2001:2::/64\"]");
    let allow = table.get("allow_host_interface", "true");
    let tap = table.get("tap", "\"peer0\"").map(|entry| tap(entry, &driver, earlier)).transpose()?;
    Ok(LabPort {
        tap,
        name: section.key.to_owned(),
        driver,
        allow_host_interface: allow.map_or(Ok(false), Entry::switch)?,
        mac: table.get("mac", "\"02:00:00:00:00:01\"").map(Entry::parsed).transpose()?,
        addresses: addresses.map(|list| list.items().into_iter().map(Entry::parsed).collect()).transpose()?,
        gateway: table.get("gateway", "[\"198.18.0.1\", \"2001:2::1\"]").map(gateway).transpose()?,
    })
}

fn gateway(list: Entry<'_>) -> Result<Gateway, Problem> {
    let mut gateway = Gateway::default();
    for item in list.items() {
        let text = item.text()?.trim();
        let repeated = match (text.parse::<MacAddr>(), text.parse()) {
            (Ok(mac), _) => gateway.mac.replace(mac).is_some(),
            (_, Ok(IpAddr::V4(address))) => gateway.ipv4.replace(address).is_some(),
            (_, Ok(IpAddr::V6(address))) => gateway.ipv6.replace(address).is_some(),
            _ => return Err(item.wrong(format!("`{text}` is neither a MAC nor an IP address"))),
        };
        if repeated {
            return Err(item.expected("at most one of each: a MAC, an IPv4 address and an IPv6 address"));
        }
    }
    Ok(gateway)
}

fn dpdk(table: Table<'_>) -> Result<DpdkSettings, Problem> {
    let mut settings = DpdkSettings::default();
    for item in table.get("cores", "[1, 2]").map(Entry::items).unwrap_or_default() {
        let core = item.number(0..CPUS)?;
        if settings.cores.contains(&core) {
            return Err(item.wrong(format!("core {core} is named twice")));
        }
        settings.cores.push(core);
    }
    settings.run_to_completion = table.get("run_to_completion", "true").map_or(Ok(false), Entry::switch)?;
    let mut words =
        table.get("eal", "[\"--no-huge\", \"-m\", \"512\"]").map(Entry::items).unwrap_or_default().into_iter();
    while let Some(word) = words.next() {
        let text = word.text()?;
        settings.eal.push(text.to_owned());
        let has_value = |option: &&str| {
            let value = text.strip_prefix(option);
            value.is_some_and(|value| value.starts_with('=') || !option.starts_with("--"))
        };
        if EAL_SETTINGS.contains(&text) {
            let value = words.next().ok_or_else(|| word.wrong(format!("`{text}` needs a value")))?;
            settings.eal.push(value.text()?.to_owned());
        } else if !EAL_SWITCHES.contains(&text) && !EAL_SETTINGS.iter().any(has_value) {
            let help = format!(
                "devices come from each port's `device`, and CPUs from `cores`; otherwise {}",
                suggest(text, &[EAL_SWITCHES, EAL_SETTINGS].concat())
            );
            return Err(problem(word.value.span(), format!("`{text}` is not an option that `eal` may hold"), help));
        }
    }
    Ok(settings)
}

fn otg(section: Entry<'_>) -> Result<OtgSettings, Problem> {
    let table = section.table()?.only(&["url", "ca", "fingerprint", "timeout"])?;
    let example = "\"https://controller:8443\"";
    let missing = || problem(section.value.span(), "[otg] has no `url`", format!("add a line like `url = {example}`"));
    let entry = table.get("url", example).ok_or_else(missing)?;
    let url = entry.text()?.trim().trim_end_matches('/');
    let Some((scheme @ ("http" | "https"), rest)) = url.split_once("://") else {
        return Err(entry.expected("an address that starts with https:// or http://"));
    };
    // Reports quote the address.
    if rest.contains(['@', '?', '#', ' ']) {
        return Err(entry.expected("a host, a port and a path, with no password, query or space"));
    }
    let ca = table.get("ca", "\"ca.pem\"");
    if let Some(ca) = ca.filter(|_| scheme == "http") {
        return Err(problem(ca.value.span(), "`ca` has no effect without TLS", "start `url` with https://"));
    }
    let mut fingerprint = None;
    if let Some(entry) = table.get("fingerprint", "\"sha256:9f86…0a08\"") {
        if scheme == "http" {
            return Err(problem(
                entry.value.span(),
                "`fingerprint` has no effect without TLS",
                "start `url` with https://",
            ));
        }
        if ca.is_some() {
            let message = "`fingerprint` trusts one certificate, so `ca` would have no effect";
            return Err(problem(entry.value.span(), message, "remove one of the two"));
        }
        let parsed = Fingerprint::parse(entry.text()?);
        fingerprint = Some(parsed.ok_or_else(|| entry.expected("`sha256:` and 64 hex digits"))?);
    }
    let ca = ca.map(Entry::text).transpose()?.map(Into::into);
    Ok(OtgSettings { url: url.to_owned(), ca, fingerprint, timeout: table.timeout()? })
}

fn trex(table: Table<'_>) -> Result<TrexSettings, Problem> {
    let mut settings = TrexSettings::default();
    if table.get("timeout", "").is_some() {
        settings.timeout = table.timeout()?;
    }
    if let Some(frames) = table.get("capture_frames", "100000") {
        settings.capture_frames = frames.number(0..1_000_001)? as u64;
    }
    Ok(settings)
}

fn tolerance(table: Table<'_>) -> Result<Tolerance, Problem> {
    let mut tolerance = Tolerance::default();
    if let Some(rate) = table.get("rate", "\"1%\"") {
        tolerance.rate = rate.quantity(Unit::Ratio, Quantity::new(1u64, Unit::Ratio))?;
    }
    if let Some(lateness) = table.get("lateness", "\"10ms\"") {
        tolerance.lateness = Time(lateness.quantity(Unit::Time, Quantity::new(60u64, Unit::Time))?);
    }
    if let Some(burst) = table.get("burst", "\"200us\"") {
        tolerance.burst = Time(burst.quantity(Unit::Time, Quantity::new(60u64, Unit::Time))?);
    }
    Ok(tolerance)
}
