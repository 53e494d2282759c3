//! Rename and completion in a real editor, which is set up with the lines of the manual.

use std::path::Path;

use crate::docs::blocks;
use crate::support::{BINARY, Scratch, finish, project, require};

const LIBRARY: &str = "param load = 1%\nport left { speed = 1Gbps }\nport right { speed = 1Gbps }\n";
const SUITE: &str = "\
import \"../lib/common.traf\"
stream s { from = left, to = right, packet = eth() / ipv4() / udp(), rate = load }
test t { send s for 1ms }
";
const PRODUCT: &str = "include \"../suites/basic.traf\" { load = 2% }\n";

#[test]
fn rename_and_completion_work_in_neovim() {
    if !require("nvim") {
        return;
    }
    let scratch = Scratch::default();
    let files = [
        ("lib/common.traf", LIBRARY),
        ("suites/basic.traf", SUITE),
        ("products/edge.traf", PRODUCT),
        ("products/core.traf", PRODUCT),
    ];
    files.iter().for_each(|(name, text)| drop(scratch.write(name, text)));
    scratch.write(".git/HEAD", "");
    // The last block is for the older releases, and works in the newer ones too.
    scratch.write("init.lua", blocks(&project("docs/editors.md"), "lua").pop().unwrap());
    scratch.write("user.lua", include_str!("neovim.lua"));

    let folder = Path::new(BINARY).parent().unwrap();
    let mut editor = scratch.command("timeout");
    editor.args(["150", "nvim", "--headless", "-n", "-i", "NONE", "-u", "init.lua", "-c", "luafile user.lua"]);
    editor.env("PATH", format!("{}:{}", folder.display(), std::env::var("PATH").unwrap()));
    for home in ["XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME", "XDG_STATE_HOME"] {
        editor.env(home, scratch.path(".home"));
    }
    finish(&mut editor).exits(0).prints("offered: left right\n");

    for (name, text) in files {
        let typed = if name.ends_with("edge.traf") { "stream more like s { from = right, to = left }\n" } else { "" };
        assert_eq!(String::from_utf8(scratch.read(name)).unwrap(), text.replace("load", "offered") + typed);
    }
    scratch.trafspec("check products").exits(0);
}
