# Signals, children, descriptors and errno in Perl.
use strict;
use warnings;
use Fcntl ':flock';
use POSIX;
$| = 1;

pipe my $reading, my $writing or die;
$SIG{ALRM} = sub { };
require Time::HiRes;
Time::HiRes::ualarm(20_000, 20_000);
print "interrupted: $!\n" unless defined sysread $reading, my $byte, 1;
Time::HiRes::ualarm(0);

$SIG{USR1} = sub { print "delivered\n" };
sigprocmask SIG_BLOCK, POSIX::SigSet->new(SIGUSR1);
kill USR1 => $$;
sigpending(my $pending = POSIX::SigSet->new);
print "pending ", $pending->ismember(SIGUSR1), "\n";
sigsuspend(POSIX::SigSet->new);

my $child = fork // die;
unless ($child) { kill STOP => $$; syswrite $writing, "from the child"; _exit 5 }
waitpid $child, WUNTRACED;
print "stopped by ", WSTOPSIG(${^CHILD_ERROR_NATIVE}), "\n";
kill CONT => $child;
waitpid $child, 0;
sysread $reading, my $message, 99;
print "status $?\n";

open my $file, '>', 'result' or die;
flock $file, LOCK_EX;
syswrite $file, $message;
open my $again, '<', 'result' or die;
print "lock: $!\n" unless flock $again, LOCK_EX | LOCK_NB;
print "descriptors ", fileno $file, " ", fileno $again, "\n", `ls /proc/self/fd`;
print "mkdir: $!\n" unless mkdir 'result/below';
print "bad pointer: $!\n" if syscall(1, fileno $file, 8, 8) < 0;
print "no such call: $!\n" if syscall(999) < 0;
$SIG{PIPE} = 'IGNORE';
close $reading;
print "write: $!\n" unless syswrite $writing, 'x';
print map "$_=$ENV{$_}\n", sort keys %ENV;
$! = 6;
die "the end\n";
