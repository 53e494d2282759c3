use trafspec_ir::program::{Destination, Expected, Expr, Generator, Operator, PortId, Step, Subject, TrafficId};

use crate::{BASE, clean, compile_with, program};

#[test]
fn families_and_like_expand() {
    let program = program(
        "port p for i in 1..3 like a {}
         stream m for i in 1..3, j in 1..3 if i != j like s { from = p[i], to = p[j] }
         stream flood like m[2, 1] { to = any(p) }
         test sized for size in [64B, 1024B, imix] { stream s like s { size = size }, send s for 1s }
         test mixed for others in subsets([s, flood]) { send m, others for 1s }",
    );
    let names: Vec<_> = program.traffic.iter().map(|traffic| &*traffic.name).collect();
    assert_eq!(names[..8], ["s", "m[1, 2]", "m[1, 3]", "m[2, 1]", "m[2, 3]", "m[3, 1]", "m[3, 2]", "flood"]);
    assert_eq!(program.traffic[7].from, PortId(3));
    assert_eq!(program.traffic[7].to.value, Destination::Any(vec![PortId(2), PortId(3), PortId(4)]));
    assert_eq!(program.traffic[9].size.as_ref().unwrap().value, Generator::Constant(1024));
    assert_eq!((&*program.ports[4].slug, program.ports[4].mac.0[5]), ("p-3", 5));
    let slugs: Vec<_> = program.tests.iter().map(|test| &*test.slug).collect();
    assert_eq!(
        slugs,
        ["sized-64B", "sized-1024B", "sized-imix", "mixed-none", "mixed-s", "mixed-flood", "mixed-s+flood"]
    );
    assert_eq!(program.tests[6].trials().next().unwrap().1.sends.len(), 8);
}

#[test]
fn fields_take_values_generators_and_choices() {
    let program = program(
        "header tag { kind = bits(8, default = 1), id = bits(24) }
         stream t like s {
           packet = eth() / ipv4(src = inc(10.0.0.1, count = 4, step = 0.0.1.0), df = true, checksum = bad)
                  / tcp(flags = [syn, ack], dst = cycle([80, 443], every = 2)) / tag(id = 7) / raw(\"de ad\")
           arrives = eth() / ipv4(dst = 10.1.0.0/16, ttl = [62, 63])
         }
         stream hold like s { packet = eth() / pfc(quanta = [0, 0, 0, 9, 0, 0, 0, 0]), signature = false }",
    );
    let layers = &program.traffic[1].packet.value.layers;
    let counter = Generator::Counter { start: 0x0a00_0001, step: 256, count: 4, every: 1, down: false };
    assert_eq!(layers[1].get("src"), Some(&counter));
    assert_eq!(layers[1].get("checksum"), Some(&Generator::BadChecksum));
    assert_eq!(layers[2].get("flags"), Some(&Generator::Constant(18)));
    assert_eq!(layers[2].get("dst"), Some(&Generator::Cycle { values: vec![80, 443], every: 2 }));
    assert_eq!((layers[3].blank(), layers[4].blank()), (vec![1, 0, 0, 0], vec![0xde, 0xad]));
    let arrives = &program.traffic[1].arrives.as_ref().unwrap().value.layers[1];
    assert_eq!(arrives.get("dst"), Some(&Expected::AnyOf(vec![(0x0a01_0000, 0x0a01_ffff)])));
    assert_eq!(arrives.get("ttl"), Some(&Expected::AnyOf(vec![(62, 62), (63, 63)])));
    assert_eq!(program.traffic[2].packet.value.layers[1].get("quanta3"), Some(&Generator::Constant(9)));
}

#[test]
fn criteria_follow_the_trials_that_they_read() {
    let program = program(
        "stream f for i in 1..2 like s {}
         let clean(traffic) = traffic.lost == 0
         test t {
           trial s { send s, f for 1s
             expect clean(s)
             expect later.f[2].at(b).latency.p99 < s.s.latency.max + 2 * 5us
           }
           trial later { send f for 1s }
           expect later.f[i].lost / later.all.sent < 1% for i in 1..2
           expect s.class(be).sent == s.b.received
         }",
    );
    let steps = program.tests[0].steps.iter().map(|step| match step {
        Step::Expect(criterion) => {
            let results =
                criterion.condition.results().into_iter().map(|result| format!("{}@{}", result.text, result.step));
            results.chain(criterion.binding.clone()).collect::<Vec<_>>().join(" ")
        }
        _ => "trial".to_owned(),
    });
    assert_eq!(
        steps.collect::<Vec<_>>(),
        [
            "trial",
            "s.lost@0",
            "trial",
            "later.f[2].at(b).latency.p99@2 s.s.latency.max@0",
            "later.f[1].lost@2 later.all.sent@2 i = 1",
            "later.f[2].lost@2 later.all.sent@2 i = 2",
            "s.class(be).sent@0 s.b.received@0",
        ]
    );
    let latency = &program.tests[0].criteria().nth(1).unwrap().condition;
    assert!(matches!(latency, Expr::Apply(Operator::Less, _)));
    let result = latency.results()[0];
    assert_eq!((&result.subject, result.at), (&Subject::Traffic(vec![TrafficId(2)]), Some(PortId(1))));
}

#[test]
fn a_file_saved_on_windows_means_the_same() {
    let text = format!("{BASE}# débit\ntest durée {{\n  send s for 1s\n  expect s.lost == 0 # aucun\n}}\n");
    for text in [format!("\u{feff}{}", text.replace('\n', "\r\n").replace("  ", "\t")), text] {
        let program = clean(compile_with(&text, &[], &[]));
        assert_eq!(program.tests[0].name, "durée");
        assert_eq!(program.tests[0].criteria().next().unwrap().source, "s.lost == 0");
    }
}
