-- A mutex is Redisson's RLock: a hash of one field, owner -> hold count.
kinds.mutex = {
  fits = never,

  holds = function(l, owner)
    return l.holder == owner and 'mutex'
  end,

  take = function(l, c, ms)
    call('hset', l.key, c.owner, c.count)
    grow(l, ms)
    l.state, l.holder = 'mutex', c.owner
  end,

  drop = function(l, owner)
    call('hdel', l.key, owner)
    l.state = nil
  end,

  describe = function(l, field)
    return field, l.ttl
  end,
}
