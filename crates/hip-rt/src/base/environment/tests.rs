use super::*;

fn with(name: &str, text: &str) -> Result<Settings> {
    Settings::read(&|asked| (asked == name).then(|| text.to_owned()))
}

#[test]
fn each_setting_takes_what_people_type() {
    let unset = with("", "").unwrap();
    let forms = [
        "_",
        " _ ",
        "_\r",
        "_,",
        "_ , ",
        "\"_\"",
        "'_'",
        "\u{feff}_",
        "\u{a0}_\t",
    ];
    for (name, clean, others) in [
        ("GPU_MAX_HW_QUEUES", "2", &["+2", "02"][..]),
        (
            "HIP_LAUNCH_BLOCKING",
            "1",
            &["true", "TRUE", "Yes", "on", "2"],
        ),
        ("HIP_FORCE_DEV_KERNARG", "1", &["True", "0X1"]),
        ("HSA_ENABLE_SDMA", "0", &["false", "OFF", "No"]),
        ("BAREHIP_CHECK_MEMORY", "1", &["on"]),
        ("BAREHIP_CHECK_MEMORY", "underruns", &["Underruns"]),
        ("BAREHIP_CHECK_MEMORY", "exact", &["Exact"]),
        ("BAREHIP_ABORT_ON_FAULT", "1", &["YES"]),
        ("BAREHIP_GRAPH_PM4", "1", &["on"]),
    ] {
        let wanted = with(name, clean).unwrap();
        assert_ne!(wanted, unset, "{name}");
        for word in others.iter().chain([&clean]) {
            for typed in forms.map(|form| form.replace('_', word)) {
                assert_eq!(with(name, &typed).unwrap(), wanted, "{name}={typed:?}");
            }
        }
        for blank in ["", " ", "\"\"", ","] {
            assert_eq!(with(name, blank).unwrap(), unset, "{name}={blank:?}");
        }
        for bad in ["maybe", "1.5", "1 2", "\x1b[2J"] {
            let message = with(name, bad).unwrap_err().to_string();
            assert!(
                message.starts_with(&format!("{name} is {bad:?}; give")),
                "{message}"
            );
            assert_eq!(check_variable(name, bad).unwrap().problem, Some(message));
        }
    }
}

#[test]
fn the_count_of_queues_has_bounds() {
    let queues = |text| with("GPU_MAX_HW_QUEUES", text).ok().map(|it| it.queues);
    assert_eq!(
        ["", "999", "0", "-1"].map(queues),
        [Some(4), Some(128), None, None]
    );
}

#[test]
fn a_name_in_another_case_is_pointed_out() {
    let problem = |name| check_variable(name, "1").map(|variable| variable.problem);
    assert_eq!(problem("PATH"), None);
    let for_one_node = "HSA_OVERRIDE_GFX_VERSION_2";
    assert_eq!(
        check_variable(for_one_node, "10.3.0").unwrap().problem,
        None
    );
    assert!(
        problem(for_one_node)
            .unwrap()
            .unwrap()
            .contains("three decimal numbers")
    );
    let message = problem("hip_visible_devices").unwrap().unwrap();
    assert!(
        message.ends_with("spell it HIP_VISIBLE_DEVICES"),
        "{message}"
    );
}

#[test]
fn the_manual_lists_every_variable() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/commands.md");
    let manual = std::fs::read_to_string(path).unwrap();
    for (name, _) in KNOWN {
        assert!(manual.contains(&format!("| `{name}`")), "{name}");
    }
}
