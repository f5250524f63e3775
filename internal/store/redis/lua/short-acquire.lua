-- A lock that is free with nobody waiting, or a mutex that another mutex holds.
if not find(flags, '[koeg]') and (mode ~= 'write' or extra == '0') then
  local waiters = stem .. 'waiters'
  local sample = find(flags, 'j', 1, true) and pcall_('hrandfield', key, '2', 'withvalues')

  if mode == 'semaphore' then
    local leases = stem .. 'leases'
    if call('exists', key, waiters, leases) == 0 then
      --[[ include clock.lua ]]
      call('hset', key, owner, count, 'mode', 'semaphore ' .. count .. '/' .. extra)
      call('pexpire', key, ms)
      call('zadd', leases, int(now() + ms), owner)
      call('pexpire', leases, int(ms + 1))
      reply = 1
    end
  elseif not (sample and sample[1]) and call('exists', key, waiters) == 0 then
    reply = 1
    if find(flags, 't', 1, true) then
      --[[ include clock.lua token.lua ]]
      reply = {'token', mint(tag, flags)}
    end
    if mode == 'mutex' then
      call('hset', key, owner, count)
    elseif mode == 'write' then
      call('hset', key, 'mode', 'write', owner .. ':write', count)
    else
      call('set', tag .. ':' .. owner .. ':rwlock_timeout:1', '1', 'px', ms)
      call('hset', key, owner, count, 'mode', 'read')
    end
    call('pexpire', key, ms)
  elseif mode == 'mutex' and find(flags, 'q', 1, true) then
    -- One who expects to wait is not told the lease, and asks again soon if it must.
    local left = sample and 0 or call('pttl', key)
    sample = sample or pcall_('hrandfield', key, '2', 'withvalues')
    local holder = #sample == 2 and sample[1]
    if left >= 0 and holder and holder ~= owner and find(holder, OWNER) and (sample[2] == '1' or find(sample[2], '^%d+$')) then
      -- Lua is slow to format a long number, so the time is spelt from its two parts. Adding i keeps a
      -- run's calls in order. Where that would carry into the seconds, the general part takes the call.
      time = time or call('time')
      local fraction = time[2] + i
      if fraction < 1000000 then
        local queue, arrival = stem .. 'queue', string.format('%s%06d', time[1], fraction)
        local joined = call('hset', waiters, owner, string.sub(arrival, 1, -4) .. ' mutex ' .. ms .. ' ' .. detail)
        call('pexpire', waiters, '3000')
        call('zadd', queue, 'nx', arrival, owner)
        call('pexpire', queue, '3000')
        reply = {'busy', left, holder, joined, key, 0, 'mutex'}
      end
    end
  end
end
