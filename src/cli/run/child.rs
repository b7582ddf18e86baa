//! Standing in for a program: its signals go down to it, and its end comes back up.

use libc::{SIG_BLOCK, SIG_DFL, SIG_SETMASK, SIG_UNBLOCK, SIGCHLD, c_int, sigset_t};
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus};
use std::ptr::null_mut;

/// These stop and continue the tool itself, so that a shell sees the job do so.
const JOB_CONTROL: [c_int; 4] = [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU, libc::SIGCONT];

fn set_of(signals: impl IntoIterator<Item = c_int>) -> sigset_t {
    // SAFETY: zeros are the empty set, which the calls only add to.
    unsafe {
        let mut set = std::mem::zeroed();
        signals.into_iter().for_each(|signal| _ = libc::sigaddset(&mut set, signal));
        set
    }
}

/// Runs a program to its end, and returns its process id too.
pub fn run(mut command: Command) -> io::Result<(u32, ExitStatus)> {
    let awaited = set_of((1..=libc::SIGRTMAX()).filter(|signal| !JOB_CONTROL.contains(signal)));
    let mut before = set_of([]);
    // SAFETY: the sets are valid, and the closure makes only system calls.
    unsafe {
        let on_child_end = libc::signal(SIGCHLD, SIG_DFL);
        libc::sigprocmask(SIG_BLOCK, &awaited, &mut before);
        command.pre_exec(move || {
            // The one signal that cannot be passed on.
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            libc::signal(SIGCHLD, on_child_end);
            libc::sigprocmask(SIG_SETMASK, &before, null_mut());
            Ok(())
        });
    }
    let ended = command.spawn().and_then(|mut child| {
        loop {
            forward_one(&awaited, child.id() as libc::pid_t);
            if let Some(status) = child.try_wait()? {
                return Ok((child.id(), status));
            }
        }
    });
    // SAFETY: as above. What is pending was meant for the program, and must not cut a report short.
    unsafe {
        let at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        while libc::sigtimedwait(&awaited, null_mut(), &at_once) > 0 {}
        libc::sigprocmask(SIG_SETMASK, &before, null_mut());
    }
    ended
}

fn forward_one(awaited: &sigset_t, child: libc::pid_t) {
    // SAFETY: the struct is plain integers, and the child has not been reaped, so its id is its own.
    unsafe {
        let mut details: libc::siginfo_t = std::mem::zeroed();
        let signal = libc::sigwaitinfo(awaited, &mut details);
        // A terminal sends its keys' signals to the program too, but a hangup only to the leader.
        let is_from_process = details.si_code <= 0 && details.si_pid() != child;
        if signal > 0 && signal != SIGCHLD && (is_from_process || signal == libc::SIGHUP) {
            libc::kill(child, signal);
        }
    }
}

/// Ends as the program did: with its code, or by its signal.
pub fn pass_on(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else {
        return ExitCode::from(status.code().unwrap_or(1) as u8);
    };
    // SAFETY: the arguments are valid. A dump of the tool would replace the program's.
    unsafe {
        libc::prctl(libc::PR_SET_DUMPABLE, 0);
        libc::signal(signal, SIG_DFL);
        libc::sigprocmask(SIG_UNBLOCK, &set_of([signal]), null_mut());
        libc::raise(signal);
    }
    ExitCode::from(128 + signal as u8)
}
