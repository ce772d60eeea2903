# Parallel jobs, the job server, an ignored error and a recipe that is killed.
.DELETE_ON_ERROR:
all: sum
	@+$(MAKE) -s -f $(MAKEFILE_LIST) inner
	-@exit 4
	@+$(MAKE) -s -f $(MAKEFILE_LIST) killed
sum: 1.part 2.part 3.part 4.part
	@cat $^ > $@
%.part:
	@echo $* > $@
inner:
	@echo level $(MAKELEVEL) $(shell cat sum); ls /proc/self/fd
killed:
	@echo half > $@; kill -TERM $$$$
