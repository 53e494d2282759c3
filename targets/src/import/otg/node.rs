//! A place in a config, read as leniently as snappi reads it.

use std::net::{Ipv4Addr, Ipv6Addr};

use serde_json::Value as Json;
use trafspec_ir::source::Problem;
use trafspec_wire::{FieldKind, MacAddr, bits};

pub(super) type Read<T> = Result<T, Problem>;

#[derive(Clone)]
pub(super) struct Node<'a> {
    /// Null if the config leaves it out.
    json: &'a Json,
    /// As in `flows[0].size`.
    pub path: String,
}

impl<'a> Node<'a> {
    pub fn root(json: &'a Json) -> Self {
        Self { json, path: String::new() }
    }

    pub fn is_set(&self) -> bool {
        !self.json.is_null()
    }

    pub fn wrong(&self, wanted: &str) -> Problem {
        let found: String =
            if self.is_set() { self.json.to_string().chars().take(60).collect() } else { "missing".into() };
        Problem::error(format!("`{}` must be {wanted}, but it is {found}", self.path)).help("correct it in the config")
    }

    pub fn get(&self, key: &str) -> Read<Self> {
        if self.is_set() && !self.json.is_object() {
            return Err(self.wrong("an object"));
        }
        let path = if self.path.is_empty() { key.to_owned() } else { format!("{}.{key}", self.path) };
        Ok(Self { json: &self.json[key], path })
    }

    /// Follows keys that are joined by dots.
    pub fn at(&self, path: &str) -> Read<Self> {
        path.split('.').try_fold(self.clone(), |node, key| node.get(key))
    }

    /// Those that hold something.
    pub fn keys(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let filled = |value: &Json| !value.is_null() && value.as_array().is_none_or(|items| !items.is_empty());
        self.json.as_object().into_iter().flatten().filter(move |(_, value)| filled(value)).map(|(key, _)| key.as_str())
    }

    pub fn items(&self) -> Read<Vec<Self>> {
        match self.json {
            Json::Null => Ok(Vec::new()),
            Json::Array(items) => Ok(items
                .iter()
                .enumerate()
                .map(|(at, json)| Self { json, path: format!("{}[{at}]", self.path) })
                .collect()),
            _ => Err(self.wrong("a list")),
        }
    }

    /// A union's member and its name. Without `choice`, that is the one member given, or else `default`.
    pub fn chosen(&self, default: &'a str) -> Read<(&'a str, Self)> {
        let choice = self.get("choice")?;
        let given: Vec<&str> = self.keys().filter(|key| !matches!(*key, "choice" | "metric_tags")).collect();
        let name = match given[..] {
            _ if choice.is_set() => choice.text()?,
            [] => default,
            [only] => only,
            _ => return Err(choice.wrong("given, to choose among the members")),
        };
        if !given.is_empty() && !given.contains(&name) && name != "auto" {
            return Err(choice.wrong("the name of the member that is given"));
        }
        Ok((name, self.get(name)?))
    }

    pub fn text(&self) -> Read<&'a str> {
        self.json.as_str().ok_or_else(|| self.wrong("text"))
    }

    pub fn is_false(&self) -> bool {
        *self.json == false
    }

    /// Whether an object at any depth has this `name`.
    pub fn holds_name(&self, name: &str) -> bool {
        fn holds(json: &Json, name: &str) -> bool {
            match json {
                Json::Object(members) => json["name"] == name || members.values().any(|member| holds(member, name)),
                Json::Array(items) => items.iter().any(|item| holds(item, name)),
                _ => false,
            }
        }
        holds(self.json, name)
    }

    /// snappi writes 64-bit numbers as text.
    pub fn number(&self, default: f64) -> Read<f64> {
        let number = match self.json {
            Json::Null => Some(default),
            Json::String(text) => text.parse().ok(),
            other => other.as_f64(),
        };
        number.filter(|number| (0.0..1e15).contains(number)).ok_or_else(|| self.wrong("a number from 0 to below 10^15"))
    }

    pub fn whole(&self, default: u64, least: u64) -> Read<u64> {
        let number = self.number(default as f64)?;
        let whole = (number.fract() == 0.0 && number >= least as f64).then_some(number as u64);
        whole.ok_or_else(|| self.wrong(&format!("a whole number of at least {least}")))
    }

    /// A field's value.
    pub fn bits(&self, address: Option<FieldKind>, width: u32, default: u128) -> Read<u128> {
        let (bits, wanted) = match address {
            _ if !self.is_set() => return Ok(default),
            Some(FieldKind::Mac) => (self.text()?.parse().ok().map(MacAddr::to_bits), "a MAC address".to_owned()),
            Some(FieldKind::Ipv4) => {
                (self.text()?.parse().ok().map(|ip: Ipv4Addr| ip.to_bits().into()), "an IPv4 address".to_owned())
            }
            Some(_) => (self.text()?.parse().ok().map(Ipv6Addr::to_bits), "an IPv6 address".to_owned()),
            None => (Some(self.whole(0, 0)?.into()), format!("at most {}", bits::max_value(width))),
        };
        bits.filter(|&value| value <= bits::max_value(width)).ok_or_else(|| self.wrong(&wanted))
    }

    pub fn hex(&self) -> Read<Vec<u8>> {
        let text = self.text()?.to_lowercase().replace([':', ' '], "");
        let digits: Option<Vec<u32>> = text.trim_start_matches("0x").chars().map(|digit| digit.to_digit(16)).collect();
        let digits = digits.filter(|digits| !digits.is_empty() && digits.len() % 2 == 0);
        let bytes = digits.map(|digits| digits.chunks(2).map(|pair| (pair[0] * 16 + pair[1]) as u8).collect());
        bytes.ok_or_else(|| self.wrong("pairs of hex digits"))
    }
}
