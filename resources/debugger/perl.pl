# Starts perl's debugger in a recorded perl, before the script is compiled. PERL5DB names this file.
package DB;

my ($folder, $terminal) = ('/.c2sr/debugger', 1000);

my $mark = sub { local $!; my $found = open(my $file, '<', "$folder/$_[0]") };

$mark->('enter');
delete @ENV{grep { !exists $ENV{"C2SR_SAVED_$_"} } qw(PERL5DB PERL5OPT)};
$ENV{substr $_, length 'C2SR_SAVED_'} = delete $ENV{$_} for grep { /^C2SR_SAVED_/ } keys %ENV;
{
    local ($!, $@, $?, @SIG{qw(INT SEGV BUS __DIE__ __WARN__)});
    local @ENV{qw(PERLDB_OPTS PERLDB_PIDS PERLDB_RESTART PERL_RL)};
    delete @ENV{qw(PERLDB_PIDS PERLDB_RESTART)};
    $ENV{PERL_RL} = 'Stub o=0';
    $ENV{PERLDB_OPTS} = 'noTTY=1 ReadLine=0 CreateTTY=0 inhibit_exit=0';

    # Perl has one table of packages, so a module that the recording holds is taken from there.
    local @INC = (@INC, "$folder/lib");
    require $_ for qw(perl5db.pl dumpvar.pl meta_notation.pm Term/ReadLine.pm overload.pm mro.pm B.pm);
    $skipCvGV = 1;    # or it would look for Devel::Peek

    # It has not looked for a terminal, and so has left the script's streams alone.
    ($notty, $runnonstop, $IN, $OUT) = (0, 0);
    open($IN, '<&=', $terminal) && open($OUT, '>&=', $terminal) or die "the debugger has no terminal: $!\n";
    _autoflush($LINEINFO = $OUT);
    setterm();
}

my ($evaluate, $read) = (\&DB::eval, \&DB::readline);
{
    local $^W = 0;
    *DB::eval = sub {
        $mark->('enter');
        my @values = &$evaluate;
        $mark->('leave');
        @values;
    };

    # Quitting would run the script's END blocks, and exit as if the script had.
    *DB::readline = sub {
        my $line = &$read;
        $mark->('quit') while !defined $line || $line =~ /^\s*(q|quit|exit)\s*$/;
        my ($word) = $line =~ /^\s*(R|rerun|y)(?:\s|$)/ or return $line;
        print $OUT $word eq 'y' ? "Use p or x, since y needs PadWalker.\n" : "Start another attempt for that.\n";
        goto &DB::readline;
    };
}
$mark->('leave');
1;
