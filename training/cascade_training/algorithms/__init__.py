"""Update rules, and the processes that share one."""
