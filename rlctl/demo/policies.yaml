free: GCRA 5/second, FIXED 10000 1d
pro: GCRA 50/second, FIXED 9000 1mo WARN 80%
login: 5 per 15 minutes BAN 1h
