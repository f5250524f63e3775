-- A lock that is free with nobody waiting, or a mutex that another mutex holds.
if not find(flags, '[koeg]') and (mode ~= 'write' or extra == '0') then
  local waiters = stem .. 'waiters'
  local sample = find(flags, 'j', 1, true) and pcall_('hrandfield', key, '2', 'withvalues')

  if mode == 'semaphore' then
    local leases = stem .. 'leases'
    if call('exists', key, waiters, leases) == 0 then
      call('hset', key, owner, count, 'mode', 'semaphore ' .. count .. '/' .. extra)
      call('pexpire', key, ms)
      call('zadd', leases, int(now() + ms), owner)
      call('pexpire', leases, int(ms + 1))
      return 1
    end
  elseif not (sample and sample[1]) and call('exists', key, waiters) == 0 then
    local reply = 1
    if find(flags, 't', 1, true) then
      reply = {'token', mint(key, flags)}
    end
    if mode == 'mutex' then
      call('hset', key, owner, count)
    elseif mode == 'write' then
      call('hset', key, 'mode', 'write', owner .. ':write', count)
    else
      call('set', braced(key) .. ':' .. owner .. ':rwlock_timeout:1', '1', 'px', ms)
      call('hset', key, owner, count, 'mode', 'read')
    end
    call('pexpire', key, ms)
    return reply
  elseif mode == 'mutex' and find(flags, 'q', 1, true) then
    -- One who expects to wait is not told the lease, and asks again soon if it must.
    local left = sample and 0 or call('pttl', key)
    sample = sample or pcall_('hrandfield', key, '2', 'withvalues')
    local holder = #sample == 2 and sample[1]
    if left >= 0 and holder and holder ~= owner and find(holder, OWNER) and find(sample[2], '^%d+$') then
      local queue = stem .. 'queue'
      local joined = call('hset', waiters, owner, int(now()) .. ' mutex ' .. ms .. ' ' .. detail)
      call('pexpire', waiters, '3000')
      call('zadd', queue, 'nx', int(micros + i), owner)
      call('pexpire', queue, '3000')
      return {'busy', left, holder, joined, key, 0, 'mutex'}
    end
  end
end
