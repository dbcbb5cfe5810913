//! Policies against executable memory, and the addresses in the perf map.

use rustix::process::{Resource, Rlimit, setrlimit};
use stagelight::{Profiler, Settings};
use stagelight_jit::{Error, ErrorKind, Pipeline, Target};
use stagelight_tests::footprint;
use stagelight_tests::simulated::{X, realize};

use super::in_own_process;

/// Compiles and runs a pipeline that, on baseline x86, calls a library function.
fn compile_and_run(target: Target) -> Result<(), Error> {
    let mut p = Pipeline::new("halves");
    let output = p.func("output", [X], (X.cast::<f32>() / 2).floor().cast::<i32>());
    p.schedule(output).parallel(X);
    assert_eq!(realize(&p.compile_for(&[output], target)?, output, &[4]).as_slice(), [0, 0, 1, 1]);
    Ok(())
}

/// Returns false on kernels before Linux 6.3, which lack the policy.
fn deny_write_execute() -> bool {
    let refuse_exec_gain = libc::c_ulong::from(libc::PR_MDWE_REFUSE_EXEC_GAIN);
    // SAFETY: the call takes no pointer.
    unsafe { libc::prctl(libc::PR_SET_MDWE, refuse_exec_gain, 0_usize, 0_usize, 0_usize) == 0 }
}

#[test]
fn code_runs_where_writable_memory_cannot_become_executable() {
    in_own_process(|| {
        deny_write_execute();
        compile_and_run(Target::Host).unwrap();
        if cfg!(target_arch = "x86_64") {
            compile_and_run(Target::X86Baseline).unwrap();
        }
    });
}

#[test]
fn the_error_names_the_policy_if_no_file_can_hold_the_code_either() {
    in_own_process(|| {
        if deny_write_execute() {
            setrlimit(Resource::Fsize, Rlimit { current: Some(0), maximum: Some(0) }).unwrap();
            let error = compile_and_run(Target::Host).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Policy);
            assert!(error.to_string().contains("PR_SET_MDWE"), "{error}");
        }
    });
}

#[test]
fn entries_of_the_perf_map_never_overlap() {
    in_own_process(|| {
        let mut settings = Settings::default();
        settings.perf_map = true;
        let profiler = Profiler::with(settings);
        let _current = profiler.make_current();
        compile_and_run(Target::Host).unwrap();
        let (_, mappings_before) = footprint();
        (0..199).for_each(|_| compile_and_run(Target::Host).unwrap());
        let (_, mappings_after) = footprint();
        assert!(mappings_after < mappings_before + 100, "{mappings_before} to {mappings_after}");

        let path = format!("/tmp/perf-{}.map", std::process::id());
        let map = std::fs::read_to_string(&path).unwrap();
        std::fs::remove_file(path).unwrap();
        let mut entries = Vec::from_iter(map.lines().map(|line| {
            let mut numbers = line.split(' ').map(|word| u64::from_str_radix(word, 16).unwrap());
            let start = numbers.next().unwrap();
            start..start + numbers.next().unwrap()
        }));
        entries.sort_by_key(|entry| entry.start);
        assert_eq!(entries.len(), 2 * 200);
        assert!(entries.windows(2).all(|pair| pair[0].end <= pair[1].start), "{map}");
    });
}
