"""One exchange from request to verdict, and the hold-back of streams. No I/O."""
