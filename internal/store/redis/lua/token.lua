-- Fencing tokens, counted in the key that Redisson's RFencedLock uses.
-- tag is the lock's key as braced returns it.

-- mint raises the counter to floor or, without one, to a new token. Since a token is
-- at least the time in microseconds, an idle counter can expire. It returns the first
-- and the last of a block: with the flag b, tokens below the new one that nobody has
-- had. They are from the past because the counter must never lead the clock. After
-- those it returns what the counter was before.
local function mint(tag, flags, floor)
  local BLOCK = 2048
  local counter = 'redisson_lock_token:' .. tag
  local stored = call('get', counter)
  if stored == '-2147483648' then
    stored = '0' -- Earlier releases stored this on a 32-bit server.
  elseif stored and not (find(stored, '^%d+$') and tonumber(stored) < 2 ^ 53 - 1) then
    error({err = 'WRONGTYPE the token counter is not a number'})
  end
  local last, ms = tonumber(stored) or 0, now()
  local top = floor and math.max(last, floor) or math.max(last + 1, micros)
  if find(flags, 'p', 1, true) or stored and call('pttl', counter) == -1 then
    call('set', counter, int(top))
  else
    call('set', counter, int(top), 'px', int(math.max(top / 1000 - ms, 0) + 3600000))
  end
  -- Without a counter it is not known which tokens have been given out.
  return stored and find(flags, 'b', 1, true) and math.max(last + 1, top - BLOCK + 1) or top, top, last
end

-- tokensFor returns what a grant message ends with: a block, if the waiter's wishes
-- ask for one and the call's flags say that it has declared the counter. If minting
-- fails, the waiter asks, and gets the error.
local function tokensFor(tag, wishes, flags)
  if find(wishes, 'm', 1, true) and find(flags, 't', 1, true) then
    local minted, first, top = pcall(mint, tag, wishes)
    if minted then
      return ' ' .. int(first) .. ' ' .. int(top)
    end
  end
  return ''
end
